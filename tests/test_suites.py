"""The way that tests are started must neither lose one nor change its result."""

import signal
import sys

import pytest

from tests.run import exit_status, plan
from tests.suites import MAIN_DATABASE, databases_for
from tests.support.processes import ROOT, Process

pytestmark = pytest.mark.database_independent

BOTH = {"postgres", "sqlite"}


@pytest.mark.parametrize(
    ("markers", "path", "split", "whole"),
    [
        (set(), "tests/store/test_a.py", BOTH, BOTH),
        (set(), "tests/dashboard/test_a.py", {"postgres"}, BOTH),
        (set(), "tests/worker/test_executors.py", {"sqlite"}, BOTH),
        (set(), "tests/worker/test_a.py", BOTH, BOTH),
        ({"smoke"}, "tests/dashboard/test_a.py", BOTH, BOTH),
        ({"database_independent"}, "tests/dashboard/test_a.py", {"sqlite"}, BOTH),
        ({"postgres"}, "tests/browser/test_a.py", {"postgres"}, {"postgres"}),
        ({"sqlite", "smoke"}, "tests/dashboard/test_a.py", {"sqlite"}, {"sqlite"}),
    ],
)
def test_where_a_test_runs(markers, path, split, whole):
    assert databases_for(markers, path, split=True) == split
    assert databases_for(markers, path, split=False) == whole


@pytest.mark.parametrize("path", MAIN_DATABASE)
def test_what_runs_on_one_database_has_a_smoke_test_for_the_other(path):
    files = ROOT.glob(f"{path.removesuffix('.py')}*.py")
    assert any("mark.smoke" in file.read_text() for file in files)


def test_without_postgres_the_one_suite_takes_both_shares():
    [[suite]] = plan(None, None, release=False)
    assert (suite.python, suite.options) == (sys.executable, ["--no-release"])


def test_a_release_runs_every_test_on_each_database_and_django():
    suites = [suite for suites in plan("url", "newest", release=True) for suite in suites]
    assert len({(suite.python, suite.database_url) for suite in suites}) == 4
    assert not any(suite.options for suite in suites)


@pytest.mark.parametrize(
    ("statuses", "status"), [([0, 5], 0), ([5, 5], 5), ([0, 1], 1), ([0, -9], -9)]
)
def test_a_failed_or_killed_suite_fails_the_run_and_an_empty_one_does_not(statuses, status):
    assert exit_status(statuses) == status


def test_a_child_can_be_interrupted_although_the_tests_run_in_the_background(tmp_path):
    script = "import signal; signal.raise_signal(signal.SIGINT)"
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        child = Process([sys.executable, "-c", script], tmp_path / "log", None)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert child.wait() == -signal.SIGINT
