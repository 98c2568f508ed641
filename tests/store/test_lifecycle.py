"""Where SQL decides a job's next state, it agrees with ``lifecycle``."""

from dataclasses import MISSING, asdict, fields, replace
from datetime import timedelta
from itertools import product

import pytest
from django.utils import timezone

from jobs import JobState, db
from jobs.core import lifecycle
from jobs.core.actions import Action, state_refusal
from jobs.core.fields import STATE_COLUMNS
from jobs.core.lifecycle import JobRow
from jobs.models import Attempt, Job
from jobs.operations.rules import movable
from jobs.store import actions
from jobs.store.attempts import claim_jobs, finish_attempts
from jobs.store.claim import ClaimRequest
from jobs.store.results import AttemptResult
from tests.handlers.worker import echo
from tests.support.rows import make_job

pytestmark = pytest.mark.django_db

COLUMNS = [field.name for field in fields(JobRow)]
TRANSITIONS = [
    lifecycle.SUCCEEDED,
    lifecycle.CANCELLED,
    lifecycle.failed("KeyError", retry_in=None),
    lifecycle.failed("KeyError", retry_in=1.5),
    lifecycle.failed("jobs.JobTimeout", retry_in=0, timed_out=True),
    lifecycle.postponed("jobs.UnknownJobType", retry_in=5, grace=900),
    lifecycle.released()._replace(isolate=True),
    lifecycle.released(),
    lifecycle.snoozed(timedelta(seconds=3)),
    lifecycle.released(run_alone=True),
    lifecycle.lost_with_executor(1, was_alone=True),
    lifecycle.lost_with_executor(1, was_alone=False),
    lifecycle.lost_with_worker(2, was_alone=True),
    lifecycle.lost_with_worker(2, was_alone=False, earlier_losses=1),
]


def row_of(id):
    return JobRow(**Job.objects.values(*COLUMNS).get(id=id))


def test_an_enqueue_and_a_claim_write_the_rows_that_lifecycle_gives():
    id = echo.using(run_after=timedelta(days=-200)).enqueue()
    at = row_of(id).enqueued_at
    scheduled = lifecycle.enqueued(at, at - timedelta(days=200), 5)
    assert row_of(id) == scheduled

    claim_jobs(ClaimRequest("w", (), 1, 30))
    claimed = row_of(id)
    assert claimed == lifecycle.running(replace(scheduled, attempts=1), claimed.lease_expires_at)


def test_every_end_of_an_attempt_writes_the_row_that_lifecycle_gives():
    past = timezone.now() - timedelta(hours=1)
    cases = {}
    for transition, cancel, error_type, seasoned in product(
        TRANSITIONS, (False, True), (None, "OSError"), (False, True)
    ):
        columns = {"cancel_requested": cancel, "error_type": error_type, "lease_expires_at": past}
        if seasoned:
            columns |= {"grace_until": past, "run_alone": True, "isolate": True, "worker_losses": 1}
        id = make_job("running", budget=2, **columns)
        cases[id] = row_of(id), transition

    states = finish_attempts([AttemptResult(id, 1, case[1]) for id, case in cases.items()])

    for id, (before, transition) in cases.items():
        attempt = Attempt.objects.get(job=id)
        assert bool(attempt.fingerprint) == bool(transition.error_type)
        transition = transition._replace(fingerprint=attempt.fingerprint)
        expected, outcome = lifecycle.after_attempt(before, transition, attempt.finished_at)
        assert (asdict(row_of(id)), attempt.outcome) == (asdict(expected), outcome), transition
        assert states[id, 1] == expected.state
        failure = (attempt.finished_at, expected.state == JobState.DEAD_LETTERED)
        assert (attempt.failed_at, attempt.dead_lettered) == (
            failure if transition.error_type else (None, None)
        )


@pytest.mark.parametrize("action", Action)
def test_a_filter_moves_what_an_id_would_except_work_that_succeeded(action):
    now = db.now()
    ids = [
        make_job(state, cancel_requested=cancel, due_at=now + timedelta(seconds=ahead))
        for state, cancel, ahead in product(JobState, (False, True), (0, 1))
    ]
    ids.append(make_job(due_at=now, waits_for="limit"))
    rows = actions.read(ids)
    by_id = {id for id, row in rows.items() if not state_refusal(action, row, now)}
    by_filter = set(Job.objects.filter(movable(action, now)).values_list("id", flat=True))
    spared = JobState.SUCCEEDED if action == "requeue" else None
    assert by_filter == {id for id in by_id if rows[id].state != spared} != set()


def test_celery_writes_the_columns_that_every_job_has():
    assert {f.name for f in fields(JobRow) if f.default is MISSING} == set(STATE_COLUMNS)
