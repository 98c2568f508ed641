import subprocess
import sys

import pytest

from tests.support.postgres import find_programs
from tests.support.processes import ROOT

pytestmark = [
    # The run brings its own server.
    pytest.mark.database_independent,
    pytest.mark.slow,
    pytest.mark.skipif(not find_programs(), reason="PostgreSQL's server is not installed"),
]


def chaos(*arguments):
    command = [sys.executable, "-m", "tests.chaos", *arguments]
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
    return done.returncode, done.stdout


def test_the_guarantees_hold_through_every_kind_of_fault():
    status, output = chaos("--jobs=1500", "--faults=5", "--workers=3")
    assert status == 0, output
    assert "'lost': " in output


@pytest.mark.release
def test_the_check_fails_without_the_stale_owner_guard():
    status, output = chaos("--jobs=300", "--faults=1", "--workers=2", "--without-guard")
    assert status == 1
    assert "final outcomes at attempts" in output
