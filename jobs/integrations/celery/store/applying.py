"""How each report changes a Celery job, without any SQL. ``lifecycle`` decides the next state.

Reports come from several processes, late, twice or never. So the job follows only its latest
run, the last that Celery started; a report on any other run changes just that attempt.
"""

from dataclasses import replace
from datetime import datetime, timedelta

from jobs.codec.encoding import encode_error
from jobs.conf import config
from jobs.core import lifecycle
from jobs.core.actions import cancel_changes
from jobs.core.lifecycle import WORKER_LOST, Origin, Transition
from jobs.core.states import FINISHED_STATES, JobState, Outcome
from jobs.integrations.celery.store.reports import (
    Declaration,
    Discarded,
    Ended,
    Next,
    Overdue,
    Published,
    Renewed,
    Report,
    Started,
    TaskRun,
)
from jobs.integrations.celery.store.rows import AttemptRow, Clock, LockedTask, StoredRun
from jobs.store.failures import Cause

REMEMBERED_RUNS = 20
# A report's time is translated to the database's clock, which is this exact on a busy machine.
CLOCK_ERROR = timedelta(seconds=2)


def apply(task: LockedTask, report: Report, clock: Clock) -> None:
    if report.declaration and not task.declared:
        _declare(task, report.declaration)
    match report:
        case Published():
            _published(task, clock.at(report.at))
        case Started():
            if not task.find(report.run):
                _start(task, report.run, clock)
        case Renewed():
            _renew(task, report, clock)
        case Ended():
            _end(task, report, clock)
        case Discarded():
            _discard(task, clock.at(report.at))
        case Overdue():
            _check_deadlines(task, clock.now)


def _declare(task: LockedTask, declaration: Declaration) -> None:
    task.declared = True
    task.job.tags.update(declaration.labels)
    row = task.job.row
    row.max_attempts = declaration.max_attempts
    if not row.attempts:
        row.budget = declaration.max_attempts


def _published(task: LockedTask, at: datetime) -> None:
    """If a worker reported first, it could only guess how long the task had waited."""
    if at < task.job.row.enqueued_at - CLOCK_ERROR:
        task.job.row.enqueued_at = at


def _start(task: LockedTask, run: TaskRun, clock: Clock) -> StoredRun:
    job, at = task.job, clock.at(run.started)
    job.row.attempts += 1
    known = StoredRun(run.token, job.row.attempts, run.retries, at.timestamp(), run.redelivers)
    due_at = min(job.row.due_at, at)
    job.attempts[known.number] = AttemptRow(run.worker, due_at, at, config().release)
    previous = task.runs[-1] if task.runs else None
    if previous and not _is_later(known, previous):
        task.runs.insert(-1, known)
    else:
        task.runs.append(known)
        if previous and not previous.outcome:
            _presume_lost(task, previous, at)
    del task.runs[:-REMEMBERED_RUNS]
    if task.is_latest(known):
        _mark_running(task, known, clock.now)
    else:
        # Only the latest run has a lease, so nothing else would ever close this attempt.
        _presume_lost(task, known, at)
    return known


def _is_later(run: StoredRun, other: StoredRun) -> bool:
    apart = run.started - other.started
    if abs(apart) > CLOCK_ERROR.total_seconds():
        return apart > 0
    return run.retries >= other.retries


def _mark_running(task: LockedTask, known: StoredRun, now: datetime) -> None:
    row = task.job.row = lifecycle.running(task.job.row, now + config().celery_lease)
    row.budget = max(row.max_attempts - known.retries, 1)


def _renew(task: LockedTask, report: Renewed, clock: Clock) -> None:
    known = task.find(report.run)
    if not known or (known.outcome and not known.presumed):
        return
    _keep_progress_and_log(task, known, report)
    if not task.is_latest(known):
        return
    if known.presumed:
        known.outcome, known.presumed = None, False
        _reopened(task, known, clock.now)
        if task.job.row.error_type == WORKER_LOST:
            task.job.row.error_type = task.job.row.fingerprint = None
    _mark_running(task, known, clock.now)


def _end(task: LockedTask, report: Ended, clock: Clock) -> None:
    known = task.find(report.run) or _start(task, report.run, clock)
    task.job.tags.update(report.tags)
    _keep_progress_and_log(task, known, report)
    settled = known.outcome and not known.presumed
    if not report.outcome or (settled and not report.firsthand):
        return
    at = clock.at(report.at)
    known.outcome, known.presumed = report.outcome.value, False
    attempt = _reopened(task, known, at)
    attempt.finished_at, attempt.outcome = at, known.outcome
    attempt.error = report.error
    if report.error_type:
        _mark_failed(task, attempt, report.error_type, report.origin)
    attempt.warnings = "\n".join(report.warnings)
    if not task.is_latest(known):
        return
    row = task.job.row
    if report.outcome == Outcome.SUCCEEDED:
        task.revoking = False
        task.job.output, task.job.has_just_succeeded = report.output, True
        _transition(task, lifecycle.SUCCEEDED, at)
    elif report.outcome == Outcome.CANCELLED:
        # A task that ended itself has used its message up. A terminated one may be sent again.
        task.revoking &= not report.firsthand
        _transition(task, lifecycle.CANCELLED, at)
    else:
        if report.next == Next.RETRY:
            row.budget = max(row.max_attempts - known.retries - 1, 1)
        retry_at = None if report.next == Next.NOTHING else report.retry_at or at
        _fail(task, attempt, at, retry_at)


def _keep_progress_and_log(task: LockedTask, known: StoredRun, report: Renewed | Ended) -> None:
    if report.progress:
        task.job.progress[known.number] = report.progress
    if report.log:
        task.job.logs[known.number] = report.log


def _discard(task: LockedTask, at: datetime) -> None:
    task.revoking = False
    if task.superseded:
        return
    if task.job.row.state == JobState.RUNNING:
        # What was discarded is the retry of a run whose end is not reported yet.
        task.job.row.cancel_requested = True
    elif task.job.row.state == JobState.SCHEDULED:
        _cancel(task, at)


def _check_deadlines(task: LockedTask, now: datetime) -> None:
    row = task.job.row
    if task.superseded or row.state in FINISHED_STATES:
        task.expires_at = None
    elif row.state == JobState.SCHEDULED:
        if task.expires_at and task.expires_at <= now:
            _cancel(task, now)
    elif task.runs and row.lease_expires_at and row.lease_expires_at <= now:
        known = task.runs[-1]
        _fail(task, _presume_lost(task, known, now), now, now if known.redelivers else None)


def _presume_lost(task: LockedTask, known: StoredRun, at: datetime) -> AttemptRow:
    known.outcome, known.presumed = Outcome.LOST.value, True
    attempt = _reopened(task, known, at)
    attempt.finished_at, attempt.outcome = at, known.outcome
    attempt.error = encode_error("The Celery worker never reported how this run ended.")
    _mark_failed(task, attempt, WORKER_LOST)
    return attempt


def _mark_failed(
    task: LockedTask, attempt: AttemptRow, error_type: str, origin: Origin | None = None
) -> None:
    attempt.error_type, attempt.failed_at = error_type, attempt.finished_at
    attempt.fingerprint = task.job.fingerprints.of(Cause(task.job.wire_name, error_type, origin))
    attempt.dead_lettered = False


def _reopened(task: LockedTask, known: StoredRun, at: datetime) -> AttemptRow:
    """The run's attempt, without an outcome. A stored one keeps how and where it started."""
    start = task.job.attempts.get(known.number) or AttemptRow("", at, at)
    attempt = AttemptRow(start.worker, start.due_at, start.started_at, start.release)
    task.job.attempts[known.number] = attempt
    return attempt


def _fail(task: LockedTask, attempt: AttemptRow, at: datetime, retry_at: datetime | None) -> None:
    """Celery counts the retries itself, so the budget only follows what it reports."""
    retry_in = None if retry_at is None else (retry_at - at).total_seconds()
    failed = lifecycle.failed(attempt.error_type, retry_in=retry_in)
    _transition(task, failed._replace(cost=0, fingerprint=attempt.fingerprint), at)
    if task.job.row.state == JobState.DEAD_LETTERED:
        task.job.row.budget, attempt.dead_lettered = 0, True


def _transition(task: LockedTask, transition: Transition, at: datetime) -> None:
    row, _ = lifecycle.after_attempt(task.job.row, transition, at)
    # The request outlives the attempt: a later report may correct how that ended.
    task.job.row = replace(row, cancel_requested=task.job.row.cancel_requested)
    if row.state in FINISHED_STATES:
        task.expires_at = None


def _cancel(task: LockedTask, at: datetime) -> None:
    task.job.row = replace(task.job.row, **cancel_changes(at, is_running=False))
    task.expires_at = None
