import asyncio
from datetime import timedelta

import pytest
from asgiref.sync import async_to_sync
from django.contrib.auth.models import Group
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from django.utils import timezone

from jobs import JobTags, job_dead_lettered, monitor, operations, tagged
from jobs.models import Job
from jobs.testing import adrain, drain
from jobs.worker.announcing import announce_dead_letters
from tests.handlers import worker as handlers
from tests.support.rows import make_job
from tests.worker.history import outcomes, tags

pytestmark = pytest.mark.usefixtures("db", "notes")


def test_retries_until_the_budget_is_spent():
    lucky, doomed = handlers.flaky.enqueue("a", 2), handlers.flaky.enqueue("b", 9)

    assert drain() == 6

    assert outcomes(lucky) == ["failed", "failed", "succeeded"]
    assert tags(lucky) == tags(doomed) == {("attempt", n) for n in "123"}
    assert monitor.get_job(lucky).error_type is None
    dead = monitor.get_job(doomed)
    assert (dead.state, dead.error_type, dead.budget) == ("dead_lettered", "ConnectionError", 0)
    assert dead.finished_at
    assert not dead.retrying


def test_an_async_handler_shares_the_tests_transaction():
    handlers.creates_group.using(queue="a").enqueue("staff")
    id = handlers.counts_groups.using(queue="b").enqueue()
    drain(["a", "b"])
    assert monitor.get_sensitive_data(id).output == 1


def test_async_handlers_share_a_loop_from_one_drain_to_the_next():
    for _ in range(2):
        handlers.notes_its_loop.enqueue()
        assert drain(raise_errors=True) == 1
    first, second = handlers.loops[-2:]
    assert first is second
    assert not first.is_closed()
    async_to_sync(handlers.notes_its_loop.handler.function)()
    assert handlers.loops[-1] is not first


def test_adrain_runs_async_handlers_on_the_tests_loop():
    async def test():
        await handlers.notes_its_loop.aenqueue()
        assert await adrain(raise_errors=True) == 1
        assert handlers.loops[-1] is asyncio.get_running_loop()

    async_to_sync(test)()


def test_queues_are_strict_and_each_runs_by_due_time_then_id(notes):
    handlers.mark.using(queue="low", run_after=timedelta(days=-1)).enqueue("low")
    handlers.mark.using(queue="other").enqueue("other")
    moment = timezone.now() - timedelta(minutes=1)
    for name, due in (("second", moment), ("third", moment), ("first", timedelta(hours=-1))):
        handlers.mark.using(queue="high", run_after=due).enqueue(name)
    handlers.mark.using(queue="high", run_after=timedelta(hours=1)).enqueue("later")

    drain(["high", "low"])

    assert notes.read() == ["first", "second", "third", "low"]
    with pytest.raises(TypeError, match="list of names"):
        drain("high")


def test_tags_change_neither_order_nor_retries(notes):
    runs = []
    for with_tags in (False, True):
        for number in range(6):
            loud = JobTags.EMPTY.with_label("priority").with_tag("queue", "high")
            options = {"tags": loud if with_tags and number % 2 else None}
            handlers.flaky.using(**options).enqueue(f"job{number}-", number % 4)
        drain()
        runs.append(notes.read()[sum(map(len, runs)) :])

    assert runs[0] == runs[1] != []


def test_a_retry_waits_for_its_backoff_which_counts_failures_in_this_budget():
    id = handlers.slow_retry.enqueue()
    for hours in (1, 2):
        assert drain() == 1
        job, attempt = monitor.get_job(id), monitor.list_attempts(id)[-1]
        assert job.due_at - attempt.finished_at == timedelta(hours=hours)
        assert (job.state, job.retrying, job.finished_at) == ("scheduled", True, None)
        operations.run_now([id])
    operations.cancel([id])
    operations.requeue([id])
    drain()
    attempt = monitor.list_attempts(id)[-1]
    assert attempt.number == 3
    assert monitor.get_job(id).due_at - attempt.finished_at == timedelta(hours=1)


def test_a_broken_backoff_gives_way_to_the_default():
    id = handlers.bad_backoff.enqueue()
    drain()
    (attempt,) = monitor.list_attempts(id)
    assert attempt.error_type == "OSError"
    assert "ZeroDivisionError" in attempt.warnings[0]
    assert monitor.get_job(id).retrying


@pytest.mark.parametrize(
    ("job_type", "error_type"),
    [
        (handlers.permanent, "jobs.Permanent"),
        (handlers.exits, "SystemExit"),
        (handlers.returns_object, "jobs.InvalidPayload"),
        (handlers.async_stuck, "jobs.JobTimeout"),
    ],
)
def test_dead_letters_after_one_attempt(job_type, error_type):
    id = job_type.enqueue()
    assert drain() == 1
    job = monitor.get_job(id)
    assert (job.state, job.error_type) == ("dead_lettered", error_type)


def test_odd_error_text_is_stored_escaped_and_cut():
    ids = [handlers.odd.enqueue(kind) for kind in ("nul", "surrogate", "huge")]
    drain()
    nul, surrogate, huge = (monitor.get_sensitive_data(id).errors[0] for id in ids)
    assert (nul.message, surrogate.message) == (r"a\x00b", r"a\ud800b")
    assert "[cut]" in huge.message
    assert max(len(huge.message), len(huge.traceback)) <= 64 * 1024


@pytest.mark.parametrize(
    ("damage", "error_type"),
    [
        ({"wire_name": "deleted"}, "jobs.UnknownJobType"),
        ({"_payload": "fernet:damaged"}, "jobs.UndecryptableData"),
        ({"_payload": "plain:[1]"}, "jobs.UndecryptableData"),
    ],
)
def test_a_job_that_cannot_start_costs_nothing_until_the_grace_is_over(damage, error_type):
    id, next_id = handlers.odd.enqueue("nul"), handlers.echo.enqueue()
    row = Job.objects.filter(id=id)
    row.update(**damage)

    drain()
    grace_until = row.get().grace_until
    operations.run_now([id])
    drain()

    job = monitor.get_job(id)
    assert (job.state, job.budget, job.attempts, job.error_type) == ("scheduled", 1, 2, error_type)
    assert row.get().grace_until == grace_until
    assert monitor.get_job(next_id).state == "succeeded"

    row.update(grace_until=job.enqueued_at, due_at=job.enqueued_at)
    drain()
    assert monitor.get_job(id).state == "dead_lettered"
    assert row.filter(**damage).exists()


def test_an_invalid_runtime_tag_raises():
    id = handlers.bad_tag.enqueue()
    with pytest.raises(TypeError, match="must be a string"):
        drain()
    assert outcomes(id) == ["failed"]


def test_the_callers_ambient_tags_stay_outside_the_job():
    id = handlers.async_parent.enqueue()
    with tagged(JobTags.EMPTY.with_label("outside")):
        drain()
    (child,) = monitor.get_sensitive_data(id).output
    assert tags(child) == {(None, "echo")}


def test_wrappers_see_the_exception_and_cannot_hide_it(configure, notes):
    configure(JOB_WRAPPERS=["tests.handlers.worker.tracker", "django.db.transaction.atomic"])
    id = handlers.flaky.enqueue("a", 1)
    drain()
    assert notes.read() == [f"enter {id}", "a1", "saw ConnectionError", f"enter {id}", "a2"]
    assert outcomes(id) == ["failed", "succeeded"]


def test_a_wrapper_that_swallows_the_exception_does_not_make_an_outer_one_commit(configure):
    configure(JOB_WRAPPERS=["django.db.transaction.atomic", "tests.handlers.worker.tracker"])
    handlers.creates_group.enqueue("half-done", then_fail=True)
    drain()
    assert not Group.objects.exists()


@pytest.mark.parametrize("job_type", [handlers.creates_group, handlers.bad_sql])
def test_a_handlers_failed_query_leaves_the_tests_transaction_usable(job_type):
    Group.objects.create(name="taken")
    id = job_type.enqueue("taken")
    drain()
    assert monitor.get_job(id).error_type.startswith("django.db.utils.")
    assert Group.objects.count() == 1


def test_every_page_opens_for_a_job_whose_handler_was_deleted(admin_client):
    id = make_job(wire_name="deleted")
    drain()
    for page in ("", "jobs/", "dead-letters/", "queues/", f"jobs/{id}/"):
        response = admin_client.get(reverse("backwave:jobs").removesuffix("jobs/") + page)
        assert response.status_code == 200
    assert "knows no job type" in response.text


def test_a_failing_receiver_changes_nothing_for_the_job_or_other_receivers(notes):
    def broken(**kwargs):
        raise RuntimeError

    job_dead_lettered.connect(broken)
    id = handlers.permanent.enqueue()
    drain()
    job_dead_lettered.disconnect(broken)
    assert notes.read() == [f"dead {id} dead_lettered jobs.Permanent"]


def test_dead_letters_are_announced_in_order_and_read_in_batches():
    def hear(job, **kwargs):
        heard.append(job.id)

    heard, ids = [], [make_job("dead_lettered") for _ in range(150)]
    Job.objects.filter(id=ids[7]).delete()
    job_dead_lettered.connect(hear)
    with CaptureQueriesContext(connection) as queries:
        announce_dead_letters(ids)
    job_dead_lettered.disconnect(hear)
    assert heard == ids[:7] + ids[8:]
    assert sum("FROM backwave_job" in query["sql"] for query in queries) == 3
