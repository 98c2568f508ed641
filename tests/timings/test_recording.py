"""What workers, Celery and the backfill store."""

from datetime import UTC, datetime, timedelta

import pytest
import time_machine
from django.core.exceptions import ImproperlyConfigured

import jobs.db
from jobs import JobQuery, JobState, monitor, operations
from jobs.conf import config
from jobs.core import lifecycle
from jobs.integrations.celery.store.recording import write_reports
from jobs.models import Attempt, Job
from jobs.monitor.releases import list_releases
from jobs.monitor.timings.percentiles import count_awaiting_timings
from jobs.monitor.values import Percentiles, Timings
from jobs.store.attempts import claim_jobs, finish_attempts
from jobs.store.backfill import Backfiller
from jobs.store.claim import ClaimRequest
from jobs.store.prune import prune
from jobs.store.results import AttemptResult
from jobs.testing import drain
from tests.celery_fleet.test_reports import Task
from tests.handlers.monitor import scripted
from tests.support.rows import list_for_backfill, make_job
from tests.timings import model

pytestmark = pytest.mark.django_db


@pytest.fixture
def run_next(monkeypatch):
    """Runs one attempt on a clock that moves only by its wait and its run time."""
    monkeypatch.setattr(jobs.db, "follows_python_clock", True)

    def run(wait, seconds, transition):
        clock.shift(timedelta(seconds=wait))
        [claim] = claim_jobs(ClaimRequest("test", [], 1, 10**7)).claims
        clock.shift(timedelta(seconds=seconds))
        finish_attempts([AttemptResult(*claim.ref, transition, wire_name=claim.wire_name)])
        job = monitor.get_job(claim.job_id)
        return job.run_ms, job.wait_ms, job.worker_ms

    with time_machine.travel(datetime(2030, 1, 1, tzinfo=UTC), tick=False) as clock:
        yield run


def test_lost_and_released_attempts_count_as_neither_run_nor_wait(run_next):
    scripted.enqueue()
    assert run_next(1, 60, lifecycle.released()) == (None, None, None)
    assert monitor.get_timings() == Timings(None, 0, 0, *[Percentiles(None, None, None, None)] * 2)
    assert run_next(2, 0.2509, lifecycle.failed("KeyError", retry_in=10)) == (250, 2000, 250)
    assert run_next(11, 60, lifecycle.lost_with_executor(5, was_alone=False)) == (250, 2000, 250)
    days = 3 * 86_400_000
    assert run_next(0.5, days / 1000, lifecycle.SUCCEEDED) == (days, 500, days + 250)


def test_zero_is_a_run_time(run_next):
    id = scripted.enqueue()
    assert run_next(0, 0, lifecycle.SUCCEEDED) == (0, 0, 0)
    assert monitor.get_timings(JobQuery(max_run_ms=0)).run == Percentiles(0, 0, 0, 0)
    assert [job.id for job in monitor.list_slowest_jobs()] == [id]


def test_a_wait_of_centuries_is_cut_to_what_the_index_holds(run_next):
    scripted.using(run_after=datetime(1000, 1, 1, tzinfo=UTC)).enqueue()
    assert run_next(0, 1, lifecycle.SUCCEEDED)[1] == monitor.get_timings().wait.max == 2**39 - 1


def test_a_requeue_in_the_next_release_leaves_the_failure_with_the_first(configure):
    configure(RELEASE="v1\n")
    id = scripted.enqueue(fail=True)
    drain()
    configure(RELEASE="v2")
    assert drain() == 0
    assert [release.name for release in list_releases(5)] == ["v1"]
    [failure] = monitor.list_failures()
    operations.resolve_failure(failure.fingerprint, actor="ann")
    operations.requeue([id])
    drain()

    assert [attempt.release for attempt in monitor.list_attempts(id)] == ["v1", "v1", "v2", "v2"]
    assert [release.name for release in list_releases(5)] == ["v2", "v1"]
    assert monitor.count_jobs(JobQuery(release="v1")) == 0
    assert monitor.count_jobs(JobQuery(release="v1", failed_since=failure.first_at)) == 1
    for _ in range(2):
        found = monitor.get_failure(failure.fingerprint)
        assert (found.first_release, found.regressed_release) == ("v1", "v2")
        list(prune({JobState.DEAD_LETTERED: timedelta(0)}))
    assert not monitor.count_jobs()


@pytest.mark.parametrize("release", [42, "v" * 101, "a\0b"])
def test_a_release_that_cannot_be_stored_is_refused(configure, release):
    configure(RELEASE=release)
    with pytest.raises(ImproperlyConfigured, match="RELEASE"):
        config()


@pytest.mark.django_db(transaction=True)
def test_celery_tasks_are_timed_whatever_the_order_of_their_reports(configure):
    configure(RELEASE="v7")
    task = Task()
    first, second = task.started(ago=9), task.started(retries=1, ago=2)
    write_reports([first])
    assert (task.job.release, task.job.run_ms) == ("v7", None)
    write_reports([second, task.succeeded(second)])
    assert task.job.worker_ms == task.job.run_ms >= 2000
    write_reports([task.failed(first)])
    assert task.job.worker_ms - task.job.run_ms >= 9000

    [stored] = model.stored_jobs()
    assert (task.job.worker_ms, task.job.wait_ms) == (stored["worker_ms"], stored["wait_ms"])
    assert [release.name for release in list_releases(5)] == ["v7"]


def test_the_backfill_takes_the_newest_first_and_then_costs_nothing(
    monkeypatch, django_assert_num_queries
):
    monkeypatch.setattr("jobs.store.backfill.BATCH", 2)
    pruned, *ids = [make_job("succeeded") for _ in range(4)]
    list_for_backfill(pruned, *ids)
    Job.objects.filter(id=pruned).delete()
    Attempt.objects.filter(job=ids[0]).delete()
    assert count_awaiting_timings(10) == 3
    backfiller = Backfiller()
    assert backfiller.step()
    timed = {job.id: job.run_ms for job in monitor.list_slowest_jobs()}
    assert timed == dict.fromkeys(ids[1:], 1000)
    assert [backfiller.step(), backfiller.step()] == [True, False]
    assert (count_awaiting_timings(10), Job.objects.get(id=ids[0]).run_ms) == (0, None)
    with django_assert_num_queries(0):
        assert not backfiller.step()


@pytest.mark.slow
def test_a_real_worker_times_its_jobs_and_those_of_an_earlier_release(processes):
    list_for_backfill(make_job("succeeded"))
    scripted.enqueue(), scripted.enqueue(fail=True)
    assert processes.manage("backwave_worker", "--burst", "--skip-checks").wait(120) == 0
    stored = model.stored_jobs()
    assert monitor.get_timings().jobs == 3
    model.check_timings(stored, JobQuery(), [job["enqueued_at"] for job in stored[::-2]])
