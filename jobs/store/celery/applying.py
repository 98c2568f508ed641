"""How each report changes a Celery job. This is the whole state machine, without any SQL.

Reports come from several processes, late, twice or never. So the job follows only its *leading*
run, the last that Celery started; a report on any other run changes just that attempt.
"""

from datetime import datetime, timedelta

from jobs.conf import config
from jobs.encoding import encode_error
from jobs.query import FINISHED_STATES, JobState, Outcome
from jobs.store.celery.reports import (
    Declaration,
    Discarded,
    Ended,
    Next,
    Overdue,
    Published,
    Renewed,
    Report,
    Run,
    Started,
)
from jobs.store.celery.rows import AttemptRow, Clock, KnownRun, OpenTask
from jobs.store.recover import WORKER_LOST

REMEMBERED_RUNS = 20
# A report's time is translated to the database's clock, which is this exact on a busy machine.
CLOCK_ERROR = timedelta(seconds=2)


def apply(task: OpenTask, report: Report, clock: Clock) -> None:
    if report.declaration and not task.declared:
        _declare(task, report.declaration)
    match report:
        case Published():
            _published(task, clock.at(report.at))
        case Started():
            if not task.find(report.run):
                _start(task, report.run, clock)
        case Renewed():
            _renew(task, report.run, clock)
        case Ended():
            _end(task, report, clock)
        case Discarded():
            _discard(task, clock.at(report.at))
        case Overdue():
            _check_deadlines(task, clock.now)


def _declare(task: OpenTask, declaration: Declaration) -> None:
    task.declared = True
    task.job.tags.update(declaration.labels)
    row = task.job.row
    row.max_attempts = declaration.max_attempts
    if not row.attempts:
        row.budget = declaration.max_attempts


def _published(task: OpenTask, at: datetime) -> None:
    """If a worker reported first, it could only guess how long the task had waited."""
    if at < task.job.row.enqueued_at - CLOCK_ERROR:
        task.job.row.enqueued_at = at


def _start(task: OpenTask, run: Run, clock: Clock) -> KnownRun:
    job, at = task.job, clock.at(run.started)
    job.row.attempts += 1
    known = KnownRun(run.token, job.row.attempts, run.retries, at.timestamp(), run.redelivers)
    job.attempts[known.number] = AttemptRow(run.worker, min(job.row.due_at, at), at)
    previous = task.runs[-1] if task.runs else None
    if previous and not _is_later(known, previous):
        task.runs.insert(-1, known)
    else:
        task.runs.append(known)
        if previous and not previous.outcome:
            _presume_lost(task, previous, at)
    del task.runs[:-REMEMBERED_RUNS]
    if task.leads(known):
        _mark_running(task, known, clock.now)
    else:
        # Only the leading run has a lease, so nothing else would ever close this attempt.
        _presume_lost(task, known, at)
    return known


def _is_later(run: KnownRun, other: KnownRun) -> bool:
    apart = run.started - other.started
    if abs(apart) > CLOCK_ERROR.total_seconds():
        return apart > 0
    return run.retries >= other.retries


def _mark_running(task: OpenTask, known: KnownRun, now: datetime) -> None:
    row = task.job.row
    # A worker that never heard of the revoke runs the task all the same.
    row.cancel_requested = row.cancel_requested or row.state == JobState.CANCELLED
    row.state, row.retrying, row.finished_at = JobState.RUNNING.value, False, None
    row.budget = max(row.max_attempts - known.retries, 1)
    row.lease_expires_at = now + config().celery_lease


def _renew(task: OpenTask, run: Run, clock: Clock) -> None:
    known = task.find(run)
    if not known or not task.leads(known) or (known.outcome and not known.presumed):
        return
    if known.presumed:
        known.outcome, known.presumed = None, False
        _reopened(task, known, clock.now)
        if task.job.row.error_type == WORKER_LOST:
            task.job.row.error_type = None
    _mark_running(task, known, clock.now)


def _end(task: OpenTask, report: Ended, clock: Clock) -> None:
    known = task.find(report.run) or _start(task, report.run, clock)
    task.job.tags.update(report.tags)
    settled = known.outcome and not known.presumed
    if not report.outcome or (settled and not report.firsthand):
        return
    at = clock.at(report.at)
    known.outcome, known.presumed = report.outcome.value, False
    attempt = _reopened(task, known, at)
    attempt.finished_at, attempt.outcome = at, known.outcome
    attempt.error_type, attempt.error = report.error_type, report.error
    attempt.warnings = "\n".join(report.warnings)
    if not task.leads(known):
        return
    row = task.job.row
    if report.outcome == Outcome.SUCCEEDED:
        row.error_type, task.revoking = None, False
        task.job.output, task.job.has_just_succeeded = report.output, True
        _finish(task, JobState.SUCCEEDED, at)
        return
    row.error_type = report.error_type or row.error_type
    if report.outcome == Outcome.CANCELLED:
        _finish(task, JobState.CANCELLED, at)
        return
    if report.next == Next.RETRY:
        row.budget = max(row.max_attempts - known.retries - 1, 1)
    _fail(task, at, (report.retry_at or at) if report.next != Next.NOTHING else None)


def _discard(task: OpenTask, at: datetime) -> None:
    task.revoking = False
    if task.superseded:
        return
    if task.job.row.state == JobState.RUNNING:
        # What was discarded is the retry of a run whose end is not reported yet.
        task.job.row.cancel_requested = True
    elif task.job.row.state == JobState.SCHEDULED:
        _finish(task, JobState.CANCELLED, at)


def _check_deadlines(task: OpenTask, now: datetime) -> None:
    row = task.job.row
    if task.superseded or row.state in FINISHED_STATES:
        task.expires_at = None
    elif row.state == JobState.SCHEDULED:
        if task.expires_at and task.expires_at <= now:
            _finish(task, JobState.CANCELLED, now)
    elif task.runs and row.lease_expires_at and row.lease_expires_at <= now:
        known = task.runs[-1]
        _presume_lost(task, known, now)
        row.error_type = WORKER_LOST
        _fail(task, now, now if known.redelivers else None)


def _presume_lost(task: OpenTask, known: KnownRun, at: datetime) -> None:
    known.outcome, known.presumed = Outcome.LOST.value, True
    attempt = _reopened(task, known, at)
    attempt.finished_at, attempt.outcome, attempt.error_type = at, known.outcome, WORKER_LOST
    attempt.error = encode_error("The Celery worker never reported how this run ended.")


def _reopened(task: OpenTask, known: KnownRun, at: datetime) -> AttemptRow:
    """The run's attempt, without an outcome. A stored one keeps its worker and its start."""
    start = task.job.attempts.get(known.number) or AttemptRow("", at, at)
    attempt = AttemptRow(start.worker, start.due_at, start.started_at)
    task.job.attempts[known.number] = attempt
    return attempt


def _fail(task: OpenTask, at: datetime, again_at: datetime | None) -> None:
    row = task.job.row
    if row.cancel_requested or row.state == JobState.CANCELLED:
        _finish(task, JobState.CANCELLED, at)
    elif again_at:
        row.state, row.retrying, row.due_at = JobState.SCHEDULED.value, True, again_at
        row.lease_expires_at = row.finished_at = None
    else:
        row.budget = 0
        _finish(task, JobState.DEAD_LETTERED, at)


def _finish(task: OpenTask, state: JobState, at: datetime) -> None:
    row = task.job.row
    row.state, row.finished_at, row.retrying = state.value, at, False
    row.lease_expires_at = task.expires_at = None
