"""``jobs.testing``, as a host's tests use it. ``tests/worker/test_drain.py`` has the outcomes."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta
from uuid import UUID

import freezegun
import pytest
import time_machine
from asgiref.sync import async_to_sync
from django.core.management import call_command
from django.utils import timezone

from jobs import (
    Cancelled,
    InvalidPayload,
    JobPhase,
    JobQuery,
    JobState,
    JobTags,
    db,
    enqueue_many,
    job,
    monitor,
    operations,
    tagged,
)
from jobs.models import Job
from jobs.testing import capture, drain, draining
from tests.handlers.arguments import everything
from tests.handlers.client import report
from tests.integrations import example_tasks as tasks
from tests.support.processes import ROOT

HOUR = timedelta(hours=1)
ran = []


@pytest.fixture(autouse=True)
def _as_in_a_host(monkeypatch):
    monkeypatch.setattr(db, "follows_python_clock", True)
    ran.clear()


@job(max_attempts=3, backoff=lambda failures: HOUR)
def check(value):
    ran.append(value)
    if value == "cancel":
        raise Cancelled
    if value == "wrong":
        raise ValueError(value)
    return object() if value == "odd output" else None


@job
def repeat(times, copies=1, seconds=60):
    ran.append(times)
    for _ in range(copies if times else 0):
        repeat.using(run_after=timedelta(seconds=seconds)).enqueue(times - 1, copies, seconds)


@pytest.mark.django_db
def test_raise_errors_raises_the_handlers_exception_once_it_is_recorded():
    id, behind = check.enqueue("wrong"), check.enqueue("right")
    with pytest.raises(ValueError, match="wrong"):
        drain(raise_errors=True)
    assert monitor.get_job(id).error_type == "ValueError"
    assert monitor.get_job(behind).attempts == 0


@pytest.mark.django_db
def test_raise_errors_covers_every_failure_and_no_cancel():
    check.enqueue("cancel")
    assert drain(raise_errors=True) == 1
    check.enqueue("odd output")
    with pytest.raises(InvalidPayload, match="type object"):
        drain(raise_errors=True)
    Job.objects.filter(id=check.enqueue("right")).update(wire_name="gone")
    with pytest.raises(LookupError, match="gone"):
        drain(raise_errors=True)


@pytest.mark.django_db
def test_include_later_runs_delays_and_retries_in_the_order_of_their_times():
    check.using(run_after=3 * HOUR).enqueue("last")
    failing = check.enqueue("wrong")
    check.using(run_after=HOUR / 2).enqueue("soon")
    check.using(run_after=HOUR, queue="other").enqueue("other")
    check.using(run_after=HOUR, queue="paused").enqueue("paused")
    operations.pause_queue("paused")
    assert drain(["default", "paused"], include_later=True) == 5
    assert ran == ["wrong", "soon", "wrong", "wrong", "last"]
    assert monitor.get_job(failing).state == JobState.DEAD_LETTERED


@pytest.mark.django_db
def test_include_later_ends_the_grace_of_a_job_that_cannot_start():
    Job.objects.filter(id=(id := check.enqueue("right"))).update(wire_name="gone")
    drain(include_later=True)
    assert monitor.get_job(id).state == JobState.DEAD_LETTERED


@pytest.mark.django_db
@pytest.mark.parametrize(("copies", "seconds"), [(1, 60), (2, 60), (1, 0)])
def test_include_later_raises_for_endless_rescheduling(monkeypatch, copies, seconds):
    monkeypatch.setattr(draining, "MAX_RESCHEDULES", 5)
    repeat.enqueue(1, 20)
    assert drain(include_later=True) == 21
    repeat.enqueue(-1, copies, seconds)
    with pytest.raises(RuntimeError, match=r"go on rescheduling.*test_testing\.repeat"):
        drain(include_later=True)


def travel_with_freezegun(moment):
    return freezegun.freeze_time(moment, ignore=["_pytest", "pluggy"])


@pytest.mark.django_db
@pytest.mark.parametrize("year", [2001, 2099])
@pytest.mark.parametrize(
    "travel", [lambda moment: time_machine.travel(moment, tick=False), travel_with_freezegun]
)
def test_drain_follows_a_frozen_clock(travel, year):
    start = datetime(year, 1, 1, tzinfo=UTC)
    with travel(start) as clock:
        failing = check.enqueue("wrong")
        check.using(run_after=2 * HOUR).enqueue("delayed")
        enqueue_many([check.using(run_after=timezone.now() + 3 * HOUR).prepare("timed")] * 2)
        assert drain() == 1
        assert monitor.get_job(failing).due_at == start + HOUR
        clock.move_to(start + HOUR - timedelta(seconds=1))
        assert (drain(), monitor.count_jobs(JobQuery(phase=JobPhase.DUE))) == (0, 0)
        clock.move_to(start + 2 * HOUR)
        assert drain() == 2
        clock.move_to(start + 3 * HOUR)
        assert drain() == 3
    assert monitor.get_job(failing).finished_at == start + 3 * HOUR


@pytest.mark.django_db(transaction=True)
def test_a_burst_worker_in_the_test_follows_the_clock_too(settings):
    settings.INSTALLED_APPS = [*settings.INSTALLED_APPS]  # Django sets every app up again.
    with time_machine.travel(datetime(2099, 1, 1, tzinfo=UTC)):
        id = check.enqueue("right")
        call_command("backwave_worker", "--burst")
    assert monitor.get_job(id).finished_at.year == 2099


@pytest.mark.database_independent
def test_only_a_tests_database_follows_pythons_clock():
    code = (
        "import django; django.setup(); from jobs import db; import jobs.testing;"
        "assert not db.test_time(); db.connection().settings_dict['NAME'] = 'test_shop';"
        "assert db.test_time()"
    )
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)


@pytest.mark.database_independent
def test_capture_lists_what_was_enqueued_without_a_database():
    tenant = JobTags.EMPTY.with_tag("tenant", "42")
    with capture() as captured, tagged(tenant):
        first = report.using(run_after=HOUR).enqueue("a", rows=2)
        with capture() as inner:
            second = async_to_sync(everything.aenqueue)(UUID(int=1))
    assert (first, second) == (1, 2)
    assert [(c.wire_name, c.queue, c.args, c.kwargs, c.tags, c.run_after) for c in captured] == [
        ("client-report", "reports", ("a",), {"rows": 2}, report.tags | tenant, HOUR),
        (everything.wire_name, "default", (UUID(int=1),), {}, tenant, timedelta(0)),
    ]
    assert inner == captured[1:]
    with pytest.raises(RuntimeError, match="Database access not allowed"):
        report.enqueue("stored again")


@pytest.mark.database_independent
def test_capture_lists_the_tasks_of_our_backend_without_a_database():
    tenant, later = JobTags.EMPTY.with_tag("tenant", "42"), timezone.now() + HOUR
    with capture() as captured:
        result = tasks.add.using(tags=tenant, run_after=later).enqueue(1, b=2)
        async_to_sync(tasks.echo.aenqueue)("a")
    assert (result.job_id, result.status) == (1, "READY")
    assert result.enqueued_at <= timezone.now()
    assert [(c.wire_name, c.args, c.kwargs, c.tags, c.run_after) for c in captured] == [
        (tasks.add.module_path, (1,), {"b": 2}, tenant, later),
        (tasks.echo.module_path, ("a",), {}, JobTags.EMPTY, timedelta(0)),
    ]
    with pytest.raises(RuntimeError, match="Database access not allowed"):
        tasks.add.enqueue(1)
