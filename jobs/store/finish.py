"""Running to any other state: an attempt's outcome, with its output and runtime tags."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from jobs import db
from jobs.models import Attempt
from jobs.query import JobState, Outcome
from jobs.store.sql import Rows, Statement, fetch, sqlite_time
from jobs.tags import JobTag

AttemptKey = tuple[int, int]
"""A job's id and an attempt's number."""
Written = dict[AttemptKey, JobState]
"""The job's new state, for each result that counted."""


@dataclass(frozen=True, slots=True)
class AttemptResult:
    """How an attempt ended, and what becomes of its job unless someone asked to cancel it."""

    job_id: int
    attempt: int
    outcome: Outcome
    state: JobState
    cost: int = 0
    """What it takes from the budget."""
    delay: float | None = None
    """Seconds until the next attempt. With ``None`` the job keeps its place in line."""
    grace: float | None = None
    """Seconds of a grace period, which starts now unless one has begun. ``None`` ends it."""
    run_alone: bool = False
    error_type: str | None = None
    error: str | None = field(default=None, repr=False)
    output: str | None = field(default=None, repr=False)
    warnings: str = ""
    tags: Collection[JobTag] = ()
    wire_name: str = ""
    """Only for the log."""

    @property
    def key(self) -> AttemptKey:
        return self.job_id, self.attempt

    @property
    def length(self) -> int:
        return len(self.output or self.error or "")


# The stale-owner guard. An attempt is lost only if its lease was not renewed in the meantime.
OWNED = """
job.state = 'running' AND job.attempts = given.attempt
AND (given.outcome <> 'lost' OR job.lease_expires_at < {now})
"""
_VERDICT = """
CASE WHEN job.cancel_requested AND given.state <> 'succeeded' THEN 'cancelled'
    ELSE given.state END AS new_state,
CASE WHEN job.cancel_requested AND given.outcome = 'failed' THEN 'cancelled'
    ELSE given.outcome END AS new_outcome
"""
_JOB_CHANGES = """
state = {new_state},
budget = budget - {cost},
retrying = {new_state} = 'scheduled' AND {new_outcome} <> 'released',
due_at = CASE WHEN {new_state} = 'scheduled' THEN coalesce({due_at}, due_at) ELSE due_at END,
finished_at = CASE WHEN {new_state} <> 'scheduled' THEN {now} END,
error_type = CASE WHEN {new_state} <> 'succeeded' THEN coalesce({failure}, error_type) END,
output = CASE WHEN {new_state} = 'succeeded' THEN {result} ELSE output END,
grace_until = CASE WHEN {new_state} = 'scheduled' AND {grace_end} IS NOT NULL
    THEN coalesce(grace_until, {grace_end}) END,
run_alone = {alone}, cancel_requested = false, lease_expires_at = NULL
"""
_ATTEMPT_CHANGES = """
finished_at = {now}, outcome = {new_outcome}, error_type = {failure}, error = {detail},
warnings = coalesce({notes}, '')
"""
_NAMES = ("new_state", "new_outcome", "cost", "failure", "result", "alone", "detail", "notes")

_POSTGRES_NAMES = {name: f"owned.{name}" for name in _NAMES} | {
    "now": "statement_timestamp()",
    "due_at": "statement_timestamp() + make_interval(secs => owned.delay)",
    "grace_end": "statement_timestamp() + make_interval(secs => owned.grace)",
}
# With a plain "=", a planner that takes a table for small would read all of it to join.
_POSTGRES = f"""
WITH owned AS MATERIALIZED (
    SELECT given.*, verdict.*
    FROM json_to_recordset(%(results)s::json) AS given(
        id bigint, attempt int, outcome text, state text, cost int, delay float8, grace float8,
        alone bool, failure text, detail text, result text, notes text, keys text[], texts text[]
    ), LATERAL (
        SELECT {_VERDICT} FROM backwave_job job
        WHERE job.id = given.id AND {{owned}} FOR NO KEY UPDATE) verdict
), job AS (
    UPDATE backwave_job job SET {_JOB_CHANGES.format(**_POSTGRES_NAMES)}
    FROM owned WHERE job.id = ANY (ARRAY[owned.id])
), attempt AS (
    UPDATE backwave_attempt SET {_ATTEMPT_CHANGES.format(**_POSTGRES_NAMES)}
    FROM owned WHERE job_id = ANY (ARRAY[owned.id]) AND number = owned.attempt
), tag AS (
    INSERT INTO backwave_tag (job_id, key, value)
    SELECT id, unnest(keys), unnest(texts) FROM owned
    ON CONFLICT DO NOTHING
)
SELECT id, attempt, new_state FROM owned
"""

_SQLITE_NAMES = {name: f"%({name})s" for name in (*_NAMES, "now", "due_at", "grace_end")}
_SQLITE_VERDICT = f"""
SELECT {_VERDICT}
FROM backwave_job job, (
    SELECT %(attempt)s AS attempt, %(outcome)s AS outcome, %(state)s AS state) given
WHERE job.id = %(id)s AND {{owned}}
"""
_SQLITE_JOB = f"UPDATE backwave_job SET {_JOB_CHANGES.format(**_SQLITE_NAMES)} WHERE id = %(id)s"
_SQLITE_ATTEMPT = f"""
UPDATE backwave_attempt SET {_ATTEMPT_CHANGES.format(**_SQLITE_NAMES)}
WHERE job_id = %(id)s AND number = %(attempt)s
"""
_SQLITE_TAG = """
INSERT INTO backwave_tag (job_id, key, value) VALUES (%s, %s, %s) ON CONFLICT DO NOTHING
"""


def finish_attempts(results: Sequence[AttemptResult]) -> Written:
    """Write the results in one transaction.

    An result counts only while its job is running under the same attempt, so a stale owner writes
    nothing, and writing one twice is harmless.
    """
    if not results:
        return {}
    if db.is_postgres():
        return written(*fetch(statement(results)))
    return written(_finish_sqlite(results))


def statement(results: Sequence[AttemptResult]) -> Statement:
    """PostgreSQL's write. ``written`` reads its rows."""
    # Rows are locked in the order of their ids, so that two writers cannot deadlock.
    rows = map(_row, sorted(results, key=lambda result: result.job_id))
    brief = [{name: value for name, value in row.items() if value is not None} for row in rows]
    text = _POSTGRES.format(owned=OWNED.format(**_POSTGRES_NAMES))
    return Statement(text, {"results": json.dumps(brief, separators=(",", ":"))})


def written(rows: Rows) -> Written:
    return {(id, attempt): JobState(state) for id, attempt, state in rows}


def find_written(results: Sequence[AttemptResult]) -> Written:
    """Like ``finish_attempts``, for results that were written by a call whose reply was lost."""
    keys = {result.key for result in results if result.outcome is not Outcome.LOST}
    rows = (
        Attempt.objects.filter(job__in=[id for id, _ in keys], outcome__isnull=False)
        .exclude(outcome=Outcome.LOST.value)
        .values_list("job", "number", "job__state")
    )
    return {(id, number): JobState(state) for id, number, state in rows if (id, number) in keys}


def _row(result: AttemptResult) -> dict[str, Any]:
    return {
        "id": result.job_id,
        "attempt": result.attempt,
        "outcome": str(result.outcome),
        "state": str(result.state),
        "cost": result.cost,
        "delay": result.delay,
        "grace": result.grace,
        "alone": result.run_alone,
        "failure": result.error_type,
        "detail": result.error,
        "result": result.output,
        "notes": result.warnings or None,
        "keys": [tag.key for tag in result.tags],
        "texts": [tag.value for tag in result.tags],
    }


def _finish_sqlite(results: Sequence[AttemptResult]) -> Rows:
    judge = _SQLITE_VERDICT.format(owned=OWNED.format(**_SQLITE_NAMES))
    owned, tags = [], []
    with db.writing(), db.connection().cursor() as cursor:
        now = db.now()
        stamp = sqlite_time(now)

        def after(seconds: float | None) -> str | None:
            return None if seconds is None else sqlite_time(now + timedelta(seconds=seconds))

        for row in map(_row, results):
            # With DEBUG on, Django binds every entry to log it, also those that the SQL leaves out.
            keys, texts = row.pop("keys"), row.pop("texts")
            row |= {"now": stamp, "due_at": after(row["delay"]), "grace_end": after(row["grace"])}
            if verdict := cursor.execute(judge, row).fetchone():
                row["new_state"], row["new_outcome"] = verdict
                owned.append(row)
                tags += [(row["id"], *tag) for tag in zip(keys, texts, strict=True)]
        if owned:
            cursor.executemany(_SQLITE_JOB, owned)
            cursor.executemany(_SQLITE_ATTEMPT, owned)
            cursor.executemany(_SQLITE_TAG, tags)
    return [(row["id"], row["attempt"], row["new_state"]) for row in owned]
