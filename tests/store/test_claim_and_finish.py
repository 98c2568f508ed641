from dataclasses import replace
from datetime import timedelta

import pytest
from django.utils import timezone

from jobs import JobState, JobTag, Outcome, lifecycle, monitor, operations
from jobs.models import Job
from jobs.store import leases
from jobs.store.claim import ClaimRequest, claim_jobs
from jobs.store.finish import AttemptResult, finish_attempts
from jobs.store.finish_and_claim import finish_and_claim
from jobs.store.recover import find_lost
from tests.support.rows import make_job
from tests.worker.history import outcomes, tags

pytestmark = pytest.mark.django_db


def claim(limit=10, queues=(), worker="w", **options):
    return [c.job_id for c in claim_jobs(ClaimRequest(worker, queues, limit, 30, **options)).claims]


def expire(*ids):
    Job.objects.filter(id__in=ids).update(lease_expires_at=timezone.now() - timedelta(minutes=1))


def success(id, attempt):
    tag = JobTag.keyed("attempt", str(attempt))
    output = f"plain:{attempt}"
    return AttemptResult(id, attempt, lifecycle.SUCCEEDED, output=output, tags=[tag])


def test_a_batch_fills_from_the_first_queue_before_the_next():
    low = [make_job(queue="low") for _ in range(3)]
    high = [make_job(queue="high") for _ in range(2)]
    assert claim(4, ["empty", "high", "low"]) == high + low[:2]
    assert outcomes(low[0]) == [None]
    assert outcomes(low[2]) == []


def test_without_names_the_queue_with_the_longest_wait_goes_first():
    ids = [make_job(queue=queue) for queue in ("z", "a", "m", "z", "a")]
    assert [claim(1)[0] for _ in ids] == ids


@pytest.mark.parametrize("queues", [(), ("paused", "default")])
def test_leaves_paused_queues_other_engines_and_later_jobs(queues):
    paused = make_job(queue="paused")
    make_job(engine="celery")
    make_job(due_at=timezone.now() + timedelta(minutes=1))
    due = make_job()
    operations.pause_queue("paused")
    assert claim(queues=queues) == [due]
    operations.resume_queue("paused")
    assert claim(queues=queues) == [paused]


def test_a_job_that_must_run_alone_is_claimed_alone_and_only_when_idle():
    before, alone, behind, last = (make_job(run_alone=n == 1) for n in range(4))
    assert claim() == [before]
    assert claim_jobs(ClaimRequest("w", (), 10, 30, idle=False)).cut_short
    assert claim(1, idle=False, skip_alone=True) == [behind]
    assert claim() == [alone]
    assert claim() == [last]


@pytest.mark.parametrize("options", [{}, {"queues": ["default"]}, {"paused_backlog": True}])
def test_isolated_jobs_past_the_limit_wait_and_hold_back_no_other(options):
    by_type, plain, marked, waiting, behind = (
        make_job(wire_name="heavy"),
        make_job(),
        make_job(isolate=True),
        make_job(isolate=True),
        make_job(),
    )
    options = {"isolated_types": ["heavy"], "idle": False, **options}
    assert claim(isolated_limit=2, **options) == [by_type, plain, marked]
    assert claim(isolated_limit=0, **options) == [behind]
    assert claim(isolated_limit=1, **options) == [waiting]


def test_a_stale_owner_writes_nothing_and_a_repeat_is_harmless():
    id = make_job(budget=5)
    claim()
    expire(id)
    finish_attempts(find_lost())
    assert finish_attempts([success(id, 1)]) == {}
    claim()

    assert finish_attempts([success(id, 1), success(id, 2)]) == {(id, 2): "succeeded"}
    finished = monitor.get_job(id)
    assert finish_attempts([success(id, 2)]) == {}

    assert monitor.get_job(id) == finished
    assert (outcomes(id), tags(id)) == (["lost", "succeeded"], {("attempt", "2")})
    assert monitor.get_sensitive_data(id).output == 2


def test_an_exchange_claims_what_its_own_outcomes_made_due():
    done, retried = make_job(), make_job()
    claim()
    failure = AttemptResult(retried, 1, lifecycle.failed("KeyError", retry_in=0))

    written, batch = finish_and_claim([success(done, 1), failure], ClaimRequest("w", (), 10, 30))

    assert written == {(done, 1): "succeeded", (retried, 1): "scheduled"}
    assert [(claim.job_id, claim.attempt) for claim in batch.claims] == [(retried, 2)]


def test_an_exchange_of_final_outcomes_writes_them_and_claims_the_next_jobs():
    done, dead, first, second, _ = (make_job() for _ in range(5))
    claim(2)
    failure = AttemptResult(dead, 1, lifecycle.failed("KeyError", retry_in=None))

    written, batch = finish_and_claim([success(done, 1), failure], ClaimRequest("w", (), 2, 30))

    assert written == {(done, 1): "succeeded", (dead, 1): "dead_lettered"}
    assert [claim.key for claim in batch.claims] == [(first, 1), (second, 1)]


def test_a_workers_attempts_are_lost_together_and_only_a_lone_one_costs():
    first, second, lone = make_job(), make_job(), make_job()
    claim(2), claim(1, worker="other")
    celery = make_job("running", engine="celery")
    expire(first, celery)
    assert find_lost() == []

    expire(second, lone)
    finish_attempts(find_lost())

    found = [monitor.get_job(id) for id in (first, second, lone, celery)]
    assert [(job.state, job.budget, job.retrying) for job in found] == [
        ("scheduled", 1, True),
        ("scheduled", 1, True),
        ("dead_lettered", 0, False),
        ("running", 1, False),
    ]


def test_a_renewal_beats_a_recovery_that_has_not_written_yet():
    mine, theirs = make_job(), make_job()
    claim(1), claim(1, worker="other")
    expire(mine, theirs)
    lost = find_lost()
    leases.renew("w", (), 1, 30, {})
    assert list(finish_attempts(lost)) == [(theirs, 1)]
    assert leases.held_by("w") == {(mine, 1): False}


@pytest.mark.parametrize("outcome", [Outcome.RELEASED, Outcome.TIMED_OUT, Outcome.LOST])
def test_a_cancelled_job_is_not_retried_however_its_attempt_ends(outcome):
    id = make_job(budget=5)
    claim()
    operations.cancel([id])
    expire(id)
    finish_attempts(
        [replace(success(id, 1), transition=lifecycle.Transition(outcome, JobState.SCHEDULED))]
    )
    job = monitor.get_job(id)
    assert (job.state, job.retrying, outcomes(id)) == ("cancelled", False, [outcome])
