"""What handlers do without thinking gives the result that their authors expect."""

import sys
from pathlib import Path

import pytest
from django.urls import reverse

from jobs import monitor, operations
from jobs.testing import drain
from tests.handlers import habits
from tests.handlers import worker as handlers
from tests.support.waiting import wait_for
from tests.worker import late_tasks
from tests.worker.history import outcomes, reaches
from tests.worker.test_executors import output

pytestmark = [pytest.mark.django_db, pytest.mark.database_independent]

WITH_FOLDER = """
import atexit, os, tempfile
from django.core.management import execute_from_command_line

folder = tempfile.TemporaryDirectory(prefix="settings-")
atexit.register(print, "The exit function ran.")
execute_from_command_line(["manage.py", "backwave_worker", "--skip-checks"])
"""


@pytest.mark.parametrize(("name", "outcome"), [("snooze", "snoozed"), ("cancel", "cancelled")])
def test_except_exception_swallows_no_control_flow(name, outcome):
    id = habits.careless.enqueue(name)
    drain()
    assert outcomes(id) == [outcome]


@pytest.mark.parametrize(
    ("names", "state", "outcome", "error_type"),
    [
        (["snooze"], "scheduled", "snoozed", None),
        (["snooze", "cancel"], "cancelled", "cancelled", None),
        (["permanent"], "dead_lettered", "failed", "jobs.Permanent"),
        (["timeout"], "scheduled", "failed", "TimeoutError"),
        (["snooze", "timeout"], "scheduled", "failed", "TimeoutError"),
        (["timeout", "key"], "scheduled", "failed", "KeyError"),
        (["key", "timeout", "timeout"], "scheduled", "failed", "KeyError"),
    ],
)
def test_a_task_group_counts_as_what_it_holds(names, state, outcome, error_type):
    id = habits.grouped.enqueue(*names)
    drain()
    job = monitor.get_job(id)
    assert (job.state, outcomes(id), job.error_type) == (state, [outcome], error_type)
    if error_type:
        [error] = monitor.get_sensitive_data(id).errors
        assert error.message.strip("'").startswith("about ")
        assert "Group" in error.traceback


def test_two_errors_under_tenacity_are_two_failures():
    habits.retried.enqueue("timeout"), habits.retried.enqueue("key")
    drain()
    found = {(each.error_type, each.location) for each in monitor.list_failures()}
    assert found == {(name, f"{habits.__name__}:retried") for name in ("TimeoutError", "KeyError")}


def test_a_failed_assert_fails_the_test_that_drains():
    habits.grouped.enqueue("assert")
    with pytest.raises(AssertionError, match="about assert"):
        drain()


def test_a_cancel_is_told_truly(work, notes, client, make_user):
    looked, never_looked = habits.looks.enqueue("a"), handlers.gated.enqueue("b")
    work()
    notes.pid("a"), notes.pid("b")
    operations.cancel([looked, never_looked])
    notes.open("everything")
    reaches(looked, "cancelled"), reaches(never_looked, "succeeded")
    client.force_login(make_user("vic", "view_job"))
    assert "was asked to stop" in client.get(reverse("backwave:job", args=[never_looked])).text


@pytest.mark.slow
def test_a_handler_that_needs_the_main_thread_is_not_repeated_for_free(start_worker, notes):
    id = habits.mails.enqueue()
    start_worker()
    reaches(id, "dead_lettered")
    assert (notes.read(), outcomes(id)) == (["mail"], ["failed"])
    assert "isolated=True" in monitor.get_sensitive_data(id).errors[0].message


@pytest.mark.slow
def test_a_task_may_set_a_signal_at_import_and_be_isolated(start_worker):
    shared, first = (each.enqueue().job_id for each in (late_tasks.shared, late_tasks.alone))
    start_worker()
    assert (bool(output(shared)), outcomes(shared), output(first)) == (True, ["succeeded"], True)
    second = late_tasks.alone.enqueue().job_id
    assert (output(second), outcomes(second)) == (True, ["succeeded"])


@pytest.mark.slow
def test_an_executor_cleans_up_only_what_is_its_own(processes, tmp_path):
    made, hung = habits.makes_folder.enqueue(), habits.hangs.enqueue()
    worker = processes.start([sys.executable, "-c", WITH_FOLDER])
    own = Path(output(made))
    wait_for(lambda: not own.exists(), "the job's own folder to go")
    assert list(tmp_path.glob("settings-*"))
    assert "exit function" not in worker.output
    reaches(hung, "dead_lettered")
    [error] = monitor.get_sensitive_data(hung).errors
    assert ([each.function for each in error.frames], "manage" in error.traceback) == (
        (["hangs"], False)
    )
