"""Short jobs are claimed before a slot is free, and go back if they do not start promptly."""

from collections import Counter
from datetime import timedelta

import pytest

from jobs import enqueue_many, monitor, operations
from jobs.core import lifecycle
from jobs.models import Attempt, Job
from jobs.store.attempts import claim_jobs, finish_attempts
from jobs.store.claim import ClaimRequest
from jobs.store.recover import find_lost
from jobs.store.results import AttemptResult
from jobs.worker.dispatcher.pace import Pace
from tests.handlers.pace import quick
from tests.support.waiting import wait_for


def claim(lease=60):
    request = ClaimRequest("w", [], 1, lease, ahead=9, short_types=[quick.wire_name])
    return claim_jobs(request).claims


def result(claim, transition):
    return AttemptResult(*claim.ref, transition, returns=claim.returns)


def left():
    return Job.objects.filter(finished_at=None).count()


def test_one_that_goes_back_has_no_attempt_and_its_token_is_never_used_again(db):
    _, id = enqueue_many([quick.prepare()] * 2)
    _, ahead = claim()
    finish_attempts([result(ahead, lifecycle.UNSTARTED)])
    job = monitor.get_job(id)
    assert (job.state, job.attempts, monitor.list_attempts(id)) == ("scheduled", 0, [])
    [again] = claim()
    assert again.ref == ahead.ref
    assert not finish_attempts([result(ahead, lifecycle.SUCCEEDED)])
    assert finish_attempts([result(again, lifecycle.SUCCEEDED)])


@pytest.mark.parametrize(
    "options", [{"debounce": "k"}, {"expires": timedelta(hours=1)}], ids=["debounced", "expiring"]
)
def test_some_jobs_are_never_claimed_ahead(db, options):
    first = quick.enqueue()
    quick.using(**options).enqueue()
    assert [each.job_id for each in claim()] == [first]


@pytest.mark.parametrize(("limited_types", "looks_ahead"), [([], True), (["short"], False)])
def test_short_jobs_make_a_worker_look_ahead_unless_they_are_limited(limited_types, looks_ahead):
    times = {"wire_name": "short", "began_at": 1.0, "ended_at": 1.001}
    pace = Pace(slots=8, executors=1)
    pace.note(
        [AttemptResult(id, 1, lifecycle.SUCCEEDED, **times) for id in range(8)], limited_types
    )
    assert bool(pace.ahead) is looks_ahead


def test_being_lost_while_claimed_ahead_isolates_nothing_and_ends_claiming_it_ahead(db):
    ids = enqueue_many([quick.prepare()] * 2)
    claim(lease=-1)
    finish_attempts(find_lost())
    assert [Job.objects.get(id=id).isolate for id in ids] == [True, None]
    assert [each.job_id for each in claim()] == ids[:1]


@pytest.mark.slow
def test_the_concurrency_still_bounds_the_handlers(start_worker):
    ids = enqueue_many([quick.prepare(seconds=0.002)] * 300)
    assert start_worker("--concurrency=3", "--burst").wait(60) == 0
    assert Job.objects.filter(is_ahead=True).count() > 30
    assert max(monitor.get_sensitive_data(id).output for id in ids) == 3


@pytest.mark.slow
def test_a_slow_job_keeps_none_from_another_worker_and_a_pause_holds(start_worker, notes):
    enqueue_many([*[quick.prepare()] * 200, quick.prepare("gate"), *[quick.prepare()] * 200])
    start_worker("--concurrency=1")
    notes.pid("gate")
    wait_for(lambda: Job.objects.filter(state="running").count() == 1, "the others to go back")
    assert Job.objects.filter(returns=1).exists()
    start_worker("--concurrency=1")
    wait_for(lambda: left() == 1, "the other worker")
    operations.pause_type(quick.wire_name)
    enqueue_many([quick.prepare()] * 50)
    notes.open("gate")
    wait_for(lambda: Job.objects.filter(waits_for="pause").count() == 50 == left(), "the pause")
    assert Counter(Attempt.objects.values_list("outcome", flat=True)) == {"succeeded": 401}
