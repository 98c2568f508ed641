"""Ending attempts, and writing what they have to show while they run."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import fields, replace
from datetime import datetime, timedelta

from jobs import db
from jobs.core import lifecycle
from jobs.core.lifecycle import JobRow
from jobs.core.states import JobState, Outcome
from jobs.store.claim import NOTHING, ClaimRequest, Taken
from jobs.store.results import AttemptResult, AttemptUpdate, NewStates, old_snoozes, unstarted
from jobs.store.sqlite.claim import take
from jobs.store.sqlite.enqueue import INSERT_TAG
from jobs.store.sqlite.session import Cursor
from jobs.store.sqlite.timings import ADD_ATTEMPT
from jobs.store.statements import Row
from jobs.store.turns import Pick

_COLUMNS = [field.name for field in fields(JobRow)]

READ_JOBS = f"""
SELECT id, (SELECT is_erased FROM backwave_attempt WHERE job_id = job.id AND number = attempts),
    returns, {", ".join(_COLUMNS)} FROM backwave_job AS job
WHERE id IN (SELECT value FROM json_each(%(ids)s))
"""

UPDATE_JOB = f"""
UPDATE backwave_job SET {", ".join(f"{name} = %({name})s" for name in _COLUMNS)},
    output = iif(%(state)s = 'succeeded', %(output)s, output)
WHERE id = %(id)s
"""

FINISH_ATTEMPT = """
UPDATE backwave_attempt
SET started_at = max(started_at, coalesce(%(started_at)s, '')),
    finished_at = max(started_at, %(finished_at)s),
    outcome = %(outcome)s, error_type = %(error_type)s,
    fingerprint = %(fingerprint)s, failed_at = %(failed_at)s, dead_lettered = %(dead_lettered)s,
    error = %(error)s, warnings = %(warnings)s, log = coalesce(%(log)s, log),
    progress_done = coalesce(%(progress_done)s, progress_done),
    progress_total = CASE WHEN %(progress_done)s IS NULL
        THEN progress_total ELSE %(progress_total)s END
WHERE job_id = %(job_id)s AND number = %(number)s
"""

FORGET_UNSTARTED = (
    "DELETE FROM backwave_attempt WHERE job_id = %(id)s",
    """UPDATE backwave_job SET attempts = 0, release = NULL, returns = coalesce(returns, 0) + 1
    WHERE id = %(id)s""",
)

FORGET_SNOOZES = """
DELETE FROM backwave_attempt WHERE job_id = %(id)s AND number < %(oldest)s AND outcome = 'snoozed'
"""

UPDATE_RUNNING_ATTEMPT = """
UPDATE backwave_attempt
SET log = coalesce(%(log)s, log), progress_done = coalesce(%(progress_done)s, progress_done),
    progress_total = CASE WHEN %(progress_done)s IS NULL
        THEN progress_total ELSE %(progress_total)s END
WHERE job_id = %(job_id)s AND number = %(number)s AND outcome IS NULL AND is_erased IS NULL
"""


def finish_and_take(
    results: Sequence[AttemptResult], request: ClaimRequest | None, picks: Sequence[Pick]
) -> tuple[NewStates, Taken]:
    with db.writing() if results or picks else nullcontext():
        states = _finish(results) if results else {}
        return states, take(request, picks) if request and picks else NOTHING


def update_running(updates: Sequence[AttemptUpdate]) -> None:
    with db.writing():
        Cursor().write(UPDATE_RUNNING_ATTEMPT, [update._asdict() for update in updates])


def _finish(results: Sequence[AttemptResult]) -> NewStates:
    """Every attempt ends here."""
    cursor, now = Cursor(), db.now()
    found = cursor.fetch(READ_JOBS, ids=[result.job_id for result in results])
    stored = {id: JobRow(*columns) for id, _, _, *columns in found}
    returns = {id: count for id, _, count, *_ in found}
    erased = {id for id, is_erased, *_ in found if is_erased}
    states: NewStates = {}
    jobs, attempts, tags = [], [], []
    for result in results:
        id = result.job_id
        if id in stored and _is_owned(stored[id], result, now) and result.is_under(returns[id]):
            row, outcome = lifecycle.after_attempt(stored.pop(id), result.transition, now)
            states[result.ref] = JobState.CANCELLED if id in erased else JobState(row.state)
            if id in erased:
                result = replace(result, error=None, output=None, log=None, tags=())
            jobs.append({"id": id, "output": result.output or None, **vars(row)})
            attempts.append(_attempt_row(result, outcome, row, now))
            tags += [{"job_id": id, "key": tag.key, "value": tag.value} for tag in result.tags]
    cursor.write(UPDATE_JOB, jobs)
    cursor.write(FINISH_ATTEMPT, attempts)
    cursor.write(ADD_ATTEMPT, [{"id": id, "number": number} for id, number in states])
    cursor.write(FORGET_SNOOZES, old_snoozes(results))
    cursor.write(INSERT_TAG, tags)
    for statement in FORGET_UNSTARTED:
        cursor.write(statement, unstarted([each for each in results if each.ref in states]))
    return states


def _is_owned(row: JobRow, result: AttemptResult, now: datetime) -> bool:
    """The stale-owner guard. An attempt is lost only if its lease was not renewed meanwhile."""
    if row.state != JobState.RUNNING or row.attempts != result.attempt:
        return False
    expired = row.lease_expires_at is not None and row.lease_expires_at < now
    return expired or not result.transition.lost_with_worker


def _attempt_row(result: AttemptResult, outcome: Outcome, job: JobRow, now: datetime) -> Row:
    fingerprint = result.transition.fingerprint
    done, total = result.progress or (None, None)
    began = result.seconds_since_start()
    return {
        "job_id": result.job_id,
        "number": result.attempt,
        "started_at": began and now - timedelta(seconds=began),
        "finished_at": now - timedelta(seconds=result.seconds_ago()),
        "outcome": outcome.value,
        "error_type": result.transition.error_type,
        "fingerprint": fingerprint,
        "failed_at": fingerprint and now,
        "dead_lettered": fingerprint and job.state == JobState.DEAD_LETTERED,
        "error": result.error,
        "warnings": result.warnings,
        "log": result.log,
        "progress_done": done,
        "progress_total": total,
    }
