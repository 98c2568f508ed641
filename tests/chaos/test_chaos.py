import re
import subprocess
import sys

import pytest

from tests.chaos import KINDS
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
    status, output = chaos("--jobs=1500", f"--faults={len(KINDS)}", "--workers=3")
    assert status == 0, output
    assert "'lost': " in output
    assert "'timed_out': " in output
    assert "'snoozed': " in output
    assert all(re.search(f"'{kind}': [1-9]", output) for kind in ("account", "unique", "tick"))


@pytest.mark.release
@pytest.mark.parametrize(
    ("safeguard", "fault", "violation"),
    [
        ("stale-owner-guard", "freeze", "final outcomes at attempts"),
        ("free-shared-loss", "kill-executor", "spent 1 of its budget, with 0 failures"),
        ("free-shared-loss", "kill-dispatcher", "spent 1 of its budget, with 0 failures"),
        ("wait-before-recovery", "table-lock", "is lost, and met only table-lock"),
        ("patience-with-silence", "gil-hog", "is lost, and met only gil-hog"),
        ("stall-allowance", "gil-hog", "is timed_out, and met only gil-hog"),
        ("subprocess-kill", "hung-handler", r"subprocess \d+ is left"),
        ("exit-with-dispatcher", "kill-dispatcher", r"launcher \d+ is left\nexecutor \d+ is left"),
        ("memory-limit", "memory-hog", "processes to end"),
        ("limit-count", "stall", r"started as one of \d+ of account"),
        ("place-until-stopped", "overrun", r"started as one of \d+ of account overrun"),
        ("freeing", "stall", "stuck in the state scheduled"),
        ("wait-for-members", "stall", "on_success began before"),
        ("move-to-next-tick", "stall", r"tick \d+: ran as \d+ jobs"),
    ],
)
def test_the_check_fails_without_a_safeguard(safeguard, fault, violation):
    size = "--jobs=300", "--faults=2", "--workers=2", "--patience=15"
    # In so short a run, both faults may happen to miss every job that needs the safeguard.
    for seed in (1, 2, 3):
        status, output = chaos(*size, f"--seed={seed}", f"--only={fault}", f"--without={safeguard}")
        if status:
            break
    assert status == 1, output
    assert re.search(violation, output), output
