from datetime import timedelta

import pytest
from django.utils import timezone

from jobs import JobQuery, enqueue_many, job_dead_lettered, monitor, operations
from jobs.store.attempts import claim_jobs
from jobs.store.claim import ClaimRequest
from jobs.store.expiry import expire_jobs
from jobs.testing import drain
from tests.handlers.order import shared, urgent
from tests.handlers.worker import echo

pytestmark = pytest.mark.django_db

MINUTE = timedelta(minutes=1)


def ending(id):
    job = monitor.get_job(id)
    return job.state, job.error_type, job.attempts


def test_a_length_counts_from_the_first_due_time(clock):
    id = urgent.using(run_after=60 * MINUTE).enqueue()
    clock.shift(69 * MINUTE)
    drain()
    assert ending(id) == ("succeeded", None, 1)


def test_a_deadline_before_the_due_time_is_refused():
    soon = timezone.now() + MINUTE
    for options in ({"expires": soon, "run_after": 2 * MINUTE}, {"expires": soon - 2 * MINUTE}):
        with pytest.raises(ValueError, match="could never start"):
            echo.using(**options).enqueue()


def test_no_attempt_starts_after_it_although_nothing_has_swept(clock):
    urgent.enqueue()
    clock.shift(10 * MINUTE)
    assert not claim_jobs(ClaimRequest("w", (), 1, 30)).claims


def test_a_job_that_has_failed_dies_of_its_failure(clock):
    heard = []
    job_dead_lettered.connect(hear := lambda job, **_: heard.append(job.id))
    id = urgent.enqueue(fails=True)
    for _ in range(3):
        drain()
        clock.shift(6 * MINUTE)
    job_dead_lettered.disconnect(hear)
    assert (ending(id), heard) == (("dead_lettered", "OSError", 2), [id])
    lately = JobQuery(unmuted="dead_letters", failed_since=monitor.now() - 7 * MINUTE)
    assert monitor.count_jobs(lately) == 1


def test_any_other_is_cancelled_also_while_paused_or_held(clock):
    ids = enqueue_many([shared.using(expires=MINUTE).prepare()] * 2)
    ids.append(urgent.using(queue="paused").enqueue())
    operations.pause_queue("paused")
    assert not drain(["paused"])
    clock.shift(10 * MINUTE)
    expire_jobs()
    assert set(map(ending, ids)) == {("cancelled", "jobs.Expired", 0)}
    operations.requeue(ids[:2])
    assert drain() == 2


def test_draining_later_jobs_skips_a_retry_past_the_deadline():
    id = urgent.using(expires=MINUTE).enqueue(fails=True)
    assert (drain(include_later=True), ending(id)) == (1, ("dead_lettered", "OSError", 1))
