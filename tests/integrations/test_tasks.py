import logging
import re
from concurrent.futures import CancelledError
from datetime import timedelta
from importlib import import_module
from importlib.util import find_spec

import pytest
from asgiref.sync import async_to_sync
from django.contrib.auth.models import User
from django.core.exceptions import ImproperlyConfigured
from django.db import transaction
from django.utils import timezone

from jobs import (
    InvalidPayload,
    InvalidTag,
    JobTags,
    UndecryptableData,
    current_job,
    monitor,
    operations,
    tagged,
)
from jobs.integrations.tasks import Backend
from jobs.integrations.tasks.framework import (
    InvalidTask,
    TaskResultDoesNotExist,
    base,
    signals,
    task_backends,
)
from jobs.models import Job
from jobs.testing import drain
from tests.integrations import example_tasks as tasks
from tests.support.rows import make_job
from tests.support.waiting import wait_for

pytestmark = pytest.mark.django_db

FRAMEWORKS = list(filter(find_spec, ["django.tasks", "django_tasks"]))
TENANT = JobTags.EMPTY.with_tag("tenant", "42")
LABELS = JobTags.of_labels(["billing", "report"])


def run(task, *args, **kwargs):
    result = task.enqueue(*args, **kwargs)
    assert drain() == 1
    result.refresh()
    return result


def backends(**paths):
    return {alias: {"BACKEND": path, "QUEUES": []} for alias, path in paths.items()}


def with_options(**options):
    path = "jobs.integrations.tasks.Backend"
    return {"default": {"BACKEND": path, "QUEUES": [], "OPTIONS": options}}


def run_to_the_end(task, *args):
    result = task.enqueue(*args)
    while drain():
        Job.objects.filter(state="scheduled").update(due_at=timezone.now() - timedelta(minutes=1))
    result.refresh()
    return result


@pytest.fixture
def heard():
    events = []

    def receive(signal, sender, task_result, **kwargs):
        events.append((names[signal], sender, task_result.status))

    names = {getattr(signals, f"task_{n}"): n for n in ("enqueued", "started", "finished")}
    for signal in names:
        signal.connect(receive)
    yield events
    for signal in names:
        signal.disconnect(receive)


@pytest.mark.smoke
def test_a_result_goes_from_ready_to_successful():
    result = tasks.add.enqueue(2, b=3)
    assert (result.status, result.attempts, result.started_at) == ("READY", 0, None)
    assert monitor.get_job(result.job_id).wire_name == "tests.integrations.example_tasks.add"
    drain()
    result.refresh()
    assert (result.status, result.return_value, result.attempts) == ("SUCCESSFUL", 5, 1)
    assert result.enqueued_at <= result.started_at == result.last_attempted_at <= result.finished_at
    again = tasks.add.get_result(result.id)
    assert (again.task, again.args, again.kwargs) == (tasks.add, [2], {"b": 3})


def test_a_failure_is_not_retried_but_can_be_requeued():
    result = run(tasks.report, fail="no such tenant")
    [error] = result.errors
    assert (result.status, error.exception_class) == ("FAILED", ValueError)
    assert "ValueError: no such tenant" in error.traceback
    operations.requeue([result.job_id])
    result.refresh()
    assert result.status == "READY"
    drain()
    result.refresh()
    assert (result.status, result.attempts, len(result.errors)) == ("FAILED", 2, 2)


def test_async_tasks_and_the_async_api():
    result = async_to_sync(tasks.echo.aenqueue)({1: (b"a", None)})
    drain()
    found = async_to_sync(tasks.echo.aget_result)(result.id)
    assert found.return_value == {"1": ["a", None]}
    assert found.task.tags == JobTags.of_labels(["async"])


def test_the_context_holds_the_running_result():
    result = run(tasks.describe, alias="x")
    assert result.return_value == [result.id, "RUNNING", {"alias": "x"}, 1]


def test_run_after_defers():
    later = timezone.now() + timedelta(hours=1)
    result = tasks.add.using(run_after=later).enqueue(1)
    assert drain() == 0
    assert tasks.add.get_result(result.id).task.run_after == later


def test_tags_come_from_the_decorator_the_block_using_and_the_run():
    task = tasks.report.using(tags=TENANT).using(tags=JobTags.of_labels(["priority"]))
    with tagged(JobTags.EMPTY.with_tag("tenant", "7").with_tag("region", "eu")):
        job = monitor.get_job(run(task).job_id)
    expected = (LABELS | TENANT).with_label("priority").with_tag("region", "eu")
    assert (job.queue, job.tags) == ("reports", expected.with_tag("band", "high"))
    assert tasks.report.tags == LABELS


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"labels": "billing"}, TypeError),
        ({"labels": [""]}, InvalidTag),
        ({"tags": TENANT}, TypeError),
        ({"priority": 101}, InvalidTask),
        ({"queue_name": "a,b"}, InvalidTask),
        ({"max_attempts": 0}, InvalidTask),
        ({"max_attempts": "3"}, InvalidTask),
        ({"timeout": 0}, InvalidTask),
        ({"timeout": "1m"}, InvalidTask),
    ],
)
def test_what_the_backend_cannot_do_is_refused_at_the_decorator(options, error):
    with pytest.raises(error):
        base.task(**options)(tasks.double)


@pytest.mark.parametrize("value", [object(), float("nan"), "x" * 2_000_000], ids=type)
def test_arguments_that_cannot_be_stored_are_refused(value):
    with pytest.raises(TypeError):
        tasks.add.enqueue(value)
    assert monitor.count_jobs() == 0


@pytest.mark.parametrize(("fail", "end"), [(None, "SUCCESSFUL"), ("marker-7f3a", "FAILED")])
def test_the_three_signals_are_sent_and_no_error_text_is_logged(heard, caplog, fail, end):
    caplog.set_level(logging.DEBUG)
    run(tasks.report, fail)
    assert heard == [
        ("enqueued", Backend, "READY"),
        ("started", Backend, "RUNNING"),
        ("finished", Backend, end),
    ]
    assert f"state={end}" in caplog.text
    assert "marker-7f3a" not in caplog.text


@pytest.mark.parametrize("kind", ["object", "huge"])
def test_output_that_cannot_be_stored_fails_at_once_and_for_receivers_too(settings, heard, kind):
    settings.TASKS = with_options(MAX_ATTEMPTS=3)
    result = run(tasks.unstorable, kind)
    assert (result.errors[0].exception_class, heard[-1][2]) == (InvalidPayload, "FAILED")


def test_a_receiver_cannot_fail_a_task():
    def explode(**kwargs):
        raise RuntimeError

    signals.task_started.connect(explode)
    signals.task_finished.connect(explode)
    try:
        assert run(tasks.add, 1).return_value == 1
    finally:
        signals.task_started.disconnect(explode)
        signals.task_finished.disconnect(explode)


def test_a_cancelled_task_has_failed():
    result = tasks.add.enqueue(1)
    operations.cancel([result.job_id])
    result.refresh()
    assert (result.status, result.errors[0].exception_class) == ("FAILED", CancelledError)


def test_enqueue_joins_the_transaction():
    with transaction.atomic():
        result = tasks.add.enqueue(1)
        transaction.set_rollback(True)
    with pytest.raises(TaskResultDoesNotExist):
        result.refresh()


def test_only_a_tasks_id_has_a_result():
    others = [make_job(wire_name=name) for name in ("report", "os.getcwd", "gone.task")]
    for id in [*others, "", "abc", "-1", "²", "9" * 19, "9" * 5000]:
        with pytest.raises(TaskResultDoesNotExist):
            task_backends["default"].get_result(id)


def test_a_result_that_cannot_be_decrypted_says_so():
    result = run(tasks.add, 1)
    Job.objects.update(_output="fernet:damaged")
    with pytest.raises(UndecryptableData, match="The output"):
        result.refresh()


@pytest.mark.parametrize("name", ["os.getcwd", "tests.integrations.example_tasks.gone", "a b.c"])
def test_a_wire_name_that_is_no_task_is_never_called(configure, name):
    configure(DEPLOY_GRACE=0)
    id = make_job(wire_name=name)
    drain()
    assert monitor.get_job(id).error_type == "jobs.UnknownJobType"


def test_a_stored_task_still_runs_after_its_queue_has_left_the_settings(settings):
    result = tasks.add.using(queue_name="old").enqueue(1)
    settings.TASKS = {"default": {"BACKEND": "jobs.integrations.tasks.Backend"}}
    drain()
    assert tasks.add.get_result(result.id).return_value == 1


def test_the_backend_under_a_second_alias(settings):
    settings.TASKS = backends(
        default="jobs.integrations.tasks.DummyBackend", real="jobs.integrations.tasks.Backend"
    )
    result = run(tasks.add.using(backend="real"), 4)
    assert (result.backend, result.return_value) == ("real", 4)


def test_the_test_backends_take_tags_and_store_nothing(settings, django_assert_num_queries):
    settings.TASKS = backends(
        default="jobs.integrations.tasks.DummyBackend",
        now="jobs.integrations.tasks.ImmediateBackend",
    )
    with django_assert_num_queries(0):
        assert base.task(labels=["billing", "report"])(tasks.double).tags == LABELS
        assert tasks.report.using(tags=TENANT).enqueue().task.tags == LABELS | TENANT
        assert tasks.report.using(backend="now").enqueue().status == "SUCCESSFUL"
    assert len(task_backends["default"].results) == 1


def test_a_real_worker_finds_tasks_in_a_module_that_it_never_imported(processes):
    results = [tasks.add.enqueue(1, 2), tasks.echo.enqueue("é"), tasks.doubling.enqueue(4)]
    results.append(tasks.fork.enqueue())
    stuck = tasks.hang.enqueue()
    worker = processes.manage("backwave_worker", "--burst")
    assert worker.wait(120) == 0
    for result in (*results, stuck):
        result.refresh()
    assert [error.exception_class for error in stuck.errors] == [TimeoutError]
    assert "time.sleep(600)" in stuck.errors[0].traceback
    assert re.findall(r"finished (\w+)", worker.output) == ["FAILED"]
    assert [result.return_value for result in results] == [3, "é", 8, 3]


@pytest.mark.slow
def test_a_task_that_kills_its_worker_ends_with_an_error_that_can_be_read(processes):
    result = tasks.die.enqueue()

    def has_failed():
        processes.manage("backwave_worker", "--burst", "--lease", 1).wait(120)
        result.refresh()
        return result.status == "FAILED"

    wait_for(has_failed, timeout=150)
    assert result.errors[-1].exception_class is RuntimeError
    assert result.errors[-1].traceback.startswith("jobs.WorkerLost")


@pytest.mark.parametrize("task", [tasks.give_up, tasks.obey], ids=lambda task: task.name)
def test_a_task_that_obeys_a_cancel_has_failed_for_callers_and_receivers(heard, task):
    result = run(task)
    job = monitor.get_job(result.job_id)
    [attempt] = monitor.list_attempts(job.id)
    assert (job.state, attempt.outcome) == ("cancelled", "cancelled")
    assert job.error_type is attempt.error_type is None
    assert (result.status, heard[-1][2]) == ("FAILED", "FAILED")
    assert [error.exception_class for error in result.errors] == [CancelledError]


def test_only_the_tasks_own_look_at_a_cancel_counts():
    def look(**kwargs):
        assert current_job().cancelled

    signals.task_finished.connect(look)
    try:
        assert run(tasks.overlook).status == "SUCCESSFUL"
        assert run(tasks.obey, "half done").status == "FAILED"
    finally:
        signals.task_finished.disconnect(look)


@pytest.mark.parametrize("task", [tasks.add, tasks.echo, tasks.describe], ids=lambda t: t.name)
def test_arguments_that_do_not_fit_get_the_deploy_grace(heard, task):
    result = run(task, added_in_the_next_release=1)
    job = monitor.get_job(result.job_id)
    assert (job.state, job.error_type) == ("scheduled", "jobs.ArgumentMismatch")
    assert (result.status, heard[-1][0]) == ("READY", "started")


def test_a_type_error_inside_a_task_gets_no_grace():
    result = run(tasks.add, 1, "a")
    assert (result.status, result.errors[0].exception_class) == ("FAILED", TypeError)


def test_a_frozen_exception_is_recorded_as_itself():
    assert run(tasks.freeze).errors[0].exception_class is tasks.FrozenError


def test_the_context_names_the_task_and_its_queue(settings):
    expected = [tasks.whereabouts.module_path, "reports"]
    assert run(tasks.whereabouts).return_value == expected
    settings.TASKS = backends(default="jobs.integrations.tasks.ImmediateBackend")
    assert tasks.whereabouts.enqueue().return_value == expected


def test_enqueue_and_get_result_agree_on_the_time():
    result = tasks.add.enqueue(1)
    assert result.enqueued_at == tasks.add.get_result(result.id).enqueued_at is not None


def test_an_exception_class_inside_a_class_is_found(settings):
    assert run(tasks.find_user).errors[0].exception_class is User.DoesNotExist
    settings.TASKS = backends(default="jobs.integrations.tasks.ImmediateBackend")
    assert tasks.find_user.enqueue().errors[0].exception_class is User.DoesNotExist


@pytest.mark.parametrize(
    ("failures", "end", "attempts", "errors"),
    [(2, "SUCCESSFUL", 3, 2), (3, "FAILED", 3, 3), (None, "FAILED", 1, 1)],
)
def test_a_task_is_retried_and_finishes_once(heard, failures, end, attempts, errors):
    result = run_to_the_end(tasks.flaky, failures)
    assert (result.status, result.attempts, len(result.errors)) == (end, attempts, errors)
    assert [status for *_, status in heard] == ["READY", *["RUNNING"] * attempts, end]


def test_a_task_is_ready_while_it_waits_for_a_retry():
    result = run(tasks.flaky, 1)
    assert (result.status, result.finished_at) == ("READY", None)
    assert result.errors[0].exception_class is ConnectionError


def test_the_backends_attempts_apply_unless_the_task_has_its_own(settings):
    settings.TASKS = with_options(MAX_ATTEMPTS=2)
    assert run_to_the_end(tasks.report, "always").attempts == 2
    assert run_to_the_end(tasks.flaky.using(tags=TENANT), 9).attempts == 3


def test_a_bad_option_is_named(settings):
    settings.TASKS = with_options(MAX_ATTEMPTS="3")
    with pytest.raises(ImproperlyConfigured, match=r'\["MAX_ATTEMPTS"\] must be a whole number'):
        tasks.add.enqueue(1)
    settings.TASKS = with_options(MAX_ATTEMPTS=3, max_retries=3)
    [warning] = task_backends["default"].check()
    assert "'max_retries'" in warning.msg


@pytest.mark.parametrize("call", [(tasks.overrun, 0.2), (tasks.wait_for_ever,)], ids=len)
def test_a_task_past_its_timeout_has_failed_for_callers_and_receivers(heard, call):
    result = run(*call)
    assert [error.exception_class for error in result.errors] == [TimeoutError]
    assert [status for *_, status in heard] == ["READY", "RUNNING", "FAILED"]


@pytest.mark.parametrize("package", FRAMEWORKS)
@pytest.mark.parametrize("backend", ["Backend", "ImmediateBackend"])
def test_each_installed_framework_hears_each_signal_once(settings, package, backend):
    settings.TASKS = backends(default=f"jobs.integrations.tasks.{backend}")
    theirs, statuses = import_module(f"{package}.signals"), []

    def receive(task_result, **kwargs):
        statuses.append(task_result.status)

    for signal in (theirs.task_enqueued, theirs.task_started, theirs.task_finished):
        signal.connect(receive)  # Weakly, so until the test ends.
    import_module(package).task(tasks.double).enqueue(2)
    drain()
    assert statuses == ["READY", "RUNNING", "SUCCESSFUL"]


@pytest.mark.parametrize("package", FRAMEWORKS)
@pytest.mark.parametrize("backend", ["Backend", "DummyBackend"])
def test_each_installed_framework_catches_its_own_exceptions(settings, package, backend):
    settings.TASKS = backends(default=f"jobs.integrations.tasks.{backend}")
    framework, errors = import_module(package), import_module(f"{package}.exceptions")
    suffix = "Error" if package == "django_tasks" else ""
    task, other = framework.task(tasks.double), tasks.add.enqueue(1)
    assert framework.default_task_backend.get_result(other.id).args == [1]
    for name, call in [
        (f"InvalidTask{suffix}", lambda: framework.task(lambda: None)),
        (f"InvalidTask{suffix}", lambda: framework.task(timeout=-1)(tasks.double)),
        (f"InvalidTaskBackend{suffix}", lambda: task.using(backend="nope")),
        ("TaskResultDoesNotExist", lambda: framework.default_task_backend.get_result("0")),
        ("TaskResultMismatch", lambda: task.get_result(other.id)),
        ("TaskResultMismatch", lambda: async_to_sync(task.aget_result)(other.id)),
    ]:
        with pytest.raises(getattr(errors, name)):
            call()
