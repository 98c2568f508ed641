import asyncio
import math
import pickle
from datetime import UTC, datetime, timedelta

import pytest

from jobs import JobPhase, JobQuery, JobTag, Snooze, job, monitor, operations
from jobs.store.attempts import claim_jobs
from jobs.store.claim import ClaimRequest
from jobs.store.results import KEPT_SNOOZES
from jobs.testing import drain
from jobs.testing.draining import _run
from tests.handlers.limits import sleepy
from tests.support.waiting import wait_for

pytestmark = pytest.mark.django_db


@job("l.cancels-itself", takes_context=True)
def cancels_itself(context):
    operations.cancel([context.job_id])
    raise Snooze(0)


@job("l.group")
async def snoozes_in_a_group():
    async def snooze(seconds):
        raise Snooze(seconds)

    async with asyncio.TaskGroup() as group:
        group.create_task(snooze(5))
        group.create_task(snooze(60))


def test_a_snooze_costs_nothing_keeps_its_tags_and_is_no_failure(clock):
    id = sleepy.enqueue(snoozes=2, seconds=30)
    assert drain(raise_errors=True) == 1
    job = monitor.get_job(id)
    assert (job.state, job.budget, job.error_type) == ("scheduled", 1, None)
    assert job.due_at == job.enqueued_at + timedelta(seconds=30)
    assert JobTag("seen", "yes") in job.tags
    assert monitor.count_jobs(JobQuery(phase=JobPhase.LATER)) == 1
    assert monitor.list_failures() == []

    clock.shift(30)
    assert drain() == 1
    assert drain(include_later=True) == 1
    assert [a.outcome for a in monitor.list_attempts(id)] == ["snoozed", "snoozed", "succeeded"]


def test_endless_snoozing_keeps_a_bounded_history_and_all_of_its_worker_time():
    id = sleepy.enqueue(snoozes=KEPT_SNOOZES + 20, work=0.002)
    run_times = []
    while monitor.get_job(id).state == "scheduled":
        run_one_attempt()
        run_times.append(monitor.get_job(id).run_ms)
    assert [each.number for each in monitor.list_attempts(id)] == [*range(22, KEPT_SNOOZES + 22)]
    assert monitor.get_job(id).worker_ms == sum(run_times)


def run_one_attempt():
    _run(*claim_jobs(ClaimRequest("test", [], 1, 60)).claims, raise_errors=True)


def test_drain_gives_up_on_a_job_that_snoozes_for_ever(monkeypatch):
    monkeypatch.setattr("jobs.testing.draining.MAX_RESCHEDULES", 5)
    sleepy.enqueue(snoozes=1000)
    with pytest.raises(RuntimeError, match=r"go on rescheduling.*'l\.sleepy'"):
        drain()


def test_a_cancel_wins_over_a_snooze():
    id = cancels_itself.enqueue()
    assert drain() == 1
    assert monitor.get_job(id).state == "cancelled"


def test_a_task_group_snoozes_for_its_longest_delay(clock):
    job = monitor.get_job(snoozes_in_a_group.enqueue())
    drain(raise_errors=True)
    assert monitor.get_job(job.id).due_at == job.due_at + timedelta(seconds=60)


def test_the_delay_is_what_a_retry_after_header_gives(clock):
    soon = datetime.now(UTC) + timedelta(seconds=90)
    assert {Snooze(each).delay for each in (90, 90.0, timedelta(seconds=90), soon)} == {
        timedelta(seconds=90)
    }
    assert Snooze(soon - timedelta(days=1)).delay == timedelta(0)
    assert pickle.loads(pickle.dumps(Snooze(3))).delay == timedelta(seconds=3)


@pytest.mark.parametrize(
    ("delay", "message"),
    [
        ("30", "not str"),
        (True, "not bool"),
        (math.nan, "finite"),
        (timedelta.max, "1,000 years"),
        (datetime(2031, 1, 1), "no zone"),  # noqa: DTZ001
    ],
)
def test_a_bad_delay_is_named(delay, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Snooze(delay)


@pytest.mark.django_db(transaction=True)
def test_a_real_worker_runs_a_snoozed_job_again(start_worker):
    id = sleepy.enqueue(snoozes=2, seconds=0.05)
    start_worker()
    wait_for(lambda: monitor.get_job(id).state == "succeeded")
    assert monitor.get_sensitive_data(id).output == 3
