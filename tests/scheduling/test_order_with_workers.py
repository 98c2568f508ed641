"""Fair turns among real workers."""

from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.utils import timezone

from jobs import enqueue_many
from jobs.models import Attempt, Job, Worker
from tests.handlers.pace import quick
from tests.handlers.worker import echo, gated
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow


def started(id):
    return wait_for(Attempt.objects.filter(job=id, outcome="succeeded").first, "the job").started_at


def running(key):
    return Job.objects.filter(state="running", fair_key=key).count()


@pytest.mark.postgres
@pytest.mark.parametrize("flood", [3000, pytest.param(100_000, marks=pytest.mark.release)])
def test_a_second_key_starts_within_two_rounds_of_claims(start_worker, flood):
    enqueue_many([quick.using(fair_key="flood").prepare(seconds=0.05)] * flood)
    for _ in range(3):
        start_worker("--concurrency=4")
    wait_for(lambda: running("flood") == 12, "every slot to be the lone key's")
    for key in range(3):
        id = echo.using(fair_key=key).enqueue()
        committed = timezone.now()
        between = Attempt.objects.filter(started_at__gt=committed, started_at__lt=started(id))
        assert between.count() <= 2 * 12


def test_a_key_with_slow_jobs_holds_only_its_share_while_another_waits(start_worker, notes):
    enqueue_many([gated.using(fair_key="slow").prepare("gate")] * 20)
    ids = enqueue_many([quick.using(fair_key="quick").prepare(seconds=0.04)] * 40)
    start_worker("--concurrency=4")
    slow = Attempt.objects.filter(job__fair_key="slow", started_at__lt=started(ids[-3]))
    assert slow.count() == 2
    wait_for(lambda: running("slow") == 4, "the lone key to get every slot")
    notes.open("gate")


@pytest.mark.postgres
def test_a_job_that_commits_late_is_not_left_behind_a_busy_worker(start_worker):
    enqueue_many([quick.prepare(seconds=0.01)] * 3000)
    start_worker("--concurrency=4")
    wait_for(Worker.objects.exists, "the worker")
    with transaction.atomic(), connection.copy().temporary_connection() as other:
        id = echo.using(run_after=timezone.now() - timedelta(hours=1)).enqueue()
        Job.objects.filter(id=id).update(waits_for="worker")
        done = "SELECT count(*) FROM backwave_attempt"
        wait_for(lambda: other.execute(done) and other.fetchone()[0] > 100, "the worker to move on")
    committed = timezone.now()
    assert started(id) - committed < timedelta(seconds=1)
