"""The job's state machine, as pure functions.

It says, for every engine, what the end of an attempt makes of its job. PostgreSQL's
``FINISH_ATTEMPTS`` decides that under the row's lock, and a test holds it equal to
``after_attempt``.
"""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple

from jobs.core.states import JobState, Outcome, Wait

WORKER_LOST = "jobs.WorkerLost"
"""The error type of a lost attempt."""
EXPIRED = "jobs.Expired"
"""That of a job which reached its deadline before it had failed."""


@dataclass
class JobRow:
    """The columns that a change of state reads or writes. Celery uses those without a default."""

    state: str
    error_type: str | None
    fingerprint: str | None
    enqueued_at: datetime
    due_at: datetime
    finished_at: datetime | None
    attempts: int
    max_attempts: int
    budget: int
    retrying: bool
    lease_expires_at: datetime | None
    cancel_requested: bool
    isolate: bool | None = None
    worker_losses: int | None = None
    run_alone: bool = False
    grace_until: datetime | None = None
    waits_for: str = Wait.WORKER.value


def enqueued(at: datetime, due_at: datetime, max_attempts: int) -> JobRow:
    return JobRow(
        state=JobState.SCHEDULED.value,
        error_type=None,
        fingerprint=None,
        enqueued_at=at,
        due_at=due_at,
        finished_at=None,
        attempts=0,
        max_attempts=max_attempts,
        budget=max_attempts,
        retrying=False,
        lease_expires_at=None,
        cancel_requested=False,
    )


def running(row: JobRow, lease_expires_at: datetime) -> JobRow:
    """The job once an attempt has started. Celery may start one that was already cancelled."""
    return replace(
        row,
        state=JobState.RUNNING.value,
        retrying=False,
        finished_at=None,
        lease_expires_at=lease_expires_at,
        cancel_requested=row.cancel_requested or row.state == JobState.CANCELLED,
    )


# The end of an attempt


class Origin(NamedTuple):
    """The innermost frame of a traceback that is in the application's own code."""

    location: str
    """The module and the function: ``shop.billing:charge``."""
    digest: str
    """A hash of the location and the source line's text, which is not public."""


class Transition(NamedTuple):
    """How an attempt ended, and what becomes of its job unless an operator has cancelled it."""

    outcome: Outcome
    state: JobState
    cost: int = 0
    """What it takes from the budget."""
    delay: float | None = None
    """Seconds until the next attempt. With ``None`` the job keeps its due time."""
    error_type: str | None = None
    grace: float | None = None
    """Seconds of deploy grace, which starts now unless it has begun. ``None`` ends it."""
    isolate: bool = False
    """Whether every later attempt gets an executor to itself."""
    run_alone: bool = False
    """Whether the next attempt must be its worker's only job."""
    lost_with_worker: bool = False
    """Another worker reports this, so it counts only if the lease is still expired."""
    is_unstarted: bool = False
    """It was claimed ahead and never started, so it leaves no attempt on the job's record."""
    origin: Origin | None = None
    """Where the exception was raised."""
    fingerprint: str | None = None
    """The store sets this from the origin, whenever there is an error type."""


SUCCEEDED = Transition(Outcome.SUCCEEDED, JobState.SUCCEEDED)
CANCELLED = Transition(Outcome.CANCELLED, JobState.CANCELLED)
UNSTARTED = Transition(Outcome.RELEASED, JobState.SCHEDULED, is_unstarted=True)


def can_retry(budget: int) -> bool:
    """Whether a job with this budget survives one more failure."""
    return budget > 1


def failed(
    error_type: str | None, *, retry_in: float | None, timed_out: bool = False
) -> Transition:
    """A failure that spends budget. Without ``retry_in``, the job becomes a dead letter."""
    outcome = Outcome.TIMED_OUT if timed_out else Outcome.FAILED
    state = JobState.DEAD_LETTERED if retry_in is None else JobState.SCHEDULED
    return Transition(outcome, state, 1, retry_in, error_type, isolate=timed_out)


def postponed(error_type: str, *, retry_in: float, grace: float) -> Transition:
    """This worker cannot run the job, but during a deploy another may. It spends no budget."""
    return failed(error_type, retry_in=retry_in)._replace(cost=0, grace=grace)


def released(*, run_alone: bool = False) -> Transition:
    """The worker hands the job back unfinished."""
    return Transition(Outcome.RELEASED, JobState.SCHEDULED, run_alone=run_alone)


def snoozed(delay: timedelta) -> Transition:
    return Transition(Outcome.SNOOZED, JobState.SCHEDULED, delay=delay.total_seconds())


def lost_with_executor(budget: int, *, was_alone: bool, run_alone: bool = False) -> Transition:
    """The job's executor died. Only a job that had it to itself is blamed."""
    state = JobState.DEAD_LETTERED if was_alone and not can_retry(budget) else JobState.SCHEDULED
    cost = int(was_alone)
    return Transition(
        Outcome.LOST, state, cost, error_type=WORKER_LOST, isolate=True, run_alone=run_alone
    )


def lost_with_worker(budget: int, *, was_alone: bool, earlier_losses: int = 0) -> Transition:
    """The job's whole worker died. From the second time on it runs alone, so a loss is its own."""
    lost = lost_with_executor(budget, was_alone=was_alone, run_alone=earlier_losses > 0)
    return lost._replace(lost_with_worker=True)


LOST_AHEAD = lost_with_worker(0, was_alone=False)._replace(isolate=False)
"""It may never have started, so nothing is held against it."""


def after_attempt(row: JobRow, transition: Transition, now: datetime) -> tuple[JobRow, Outcome]:
    """The job's new row, and the outcome to record. A cancel overrides all but a success."""
    outcome, state = transition.outcome, transition.state
    if state != JobState.SUCCEEDED and (row.cancel_requested or row.state == JobState.CANCELLED):
        state = JobState.CANCELLED
        outcome = Outcome.CANCELLED if outcome == Outcome.FAILED else outcome
    ended_well = transition.outcome in (Outcome.SUCCEEDED, Outcome.CANCELLED)
    scheduled = state == JobState.SCHEDULED
    due_at, grace_until = row.due_at, None
    if scheduled and transition.delay is not None:
        due_at = now + timedelta(seconds=transition.delay)
    if scheduled and transition.grace is not None:
        grace_until = row.grace_until or now + timedelta(seconds=transition.grace)
    changed = replace(
        row,
        state=state.value,
        error_type=None if ended_well else transition.error_type or row.error_type,
        fingerprint=None if ended_well else transition.fingerprint or row.fingerprint,
        due_at=due_at,
        finished_at=None if scheduled else now,
        budget=row.budget - transition.cost,
        retrying=scheduled and outcome not in (Outcome.RELEASED, Outcome.SNOOZED),
        lease_expires_at=None,
        cancel_requested=row.cancel_requested and state == JobState.SUCCEEDED,
        isolate=transition.isolate or row.isolate,
        worker_losses=(row.worker_losses or 0) + transition.lost_with_worker or None,
        run_alone=transition.run_alone,
        grace_until=grace_until,
        waits_for=(Wait.TIME if scheduled and transition.delay else Wait.WORKER).value,
    )
    return changed, outcome


# Operators' actions
