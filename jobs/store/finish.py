"""Recording the end of attempts: the outcome, the job's next state, output and runtime tags."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache

from jobs import db, lifecycle
from jobs.lifecycle import JobRow, Transition
from jobs.models import Attempt
from jobs.states import JobState, Outcome
from jobs.store import postgres, sqlite
from jobs.store.failures import Cause, register
from jobs.store.postgres_session import fetch_postgres
from jobs.store.sql import CLEAR_OUTPUT, Row, Rows, SQLiteCursor, Statement
from jobs.tags import JobTag

AttemptKey = tuple[int, int]
"""A job's id and an attempt's number."""
NewStates = dict[AttemptKey, JobState]
"""The job's new state, for each result that was written."""

KEPT_SNOOZES = 100
"""A job keeps a snoozed attempt only while it is among this many of its latest attempts."""

_STATES = {state.value: state for state in JobState}


@dataclass(slots=True)
class AttemptResult:
    """Everything that is written when an attempt ends."""

    job_id: int
    attempt: int
    transition: Transition
    error: str | None = field(default=None, repr=False)
    output: str | None = field(default=None, repr=False)
    warnings: str = ""
    tags: Collection[JobTag] = ()
    wire_name: str = ""
    log: str | None = field(default=None, repr=False)
    progress: tuple[int, int | None] | None = None
    """Without a log or progress, what was written while the attempt ran stays."""

    @property
    def key(self) -> AttemptKey:
        return self.job_id, self.attempt

    @property
    def text_length(self) -> int:
        return len(self.output or self.error or "") + len(self.log or "")


def finish_attempts(results: Sequence[AttemptResult]) -> NewStates:
    """Write the results in one transaction.

    A result counts only while its job is running under the same attempt, so a stale owner writes
    nothing, and writing one twice is harmless. A job whose row is locked is left out.
    """
    if not results:
        return {}
    if db.is_postgres():
        return from_postgres(fetch_postgres(*postgres_statements(results))[0])
    with db.writing():
        return _finish_on_sqlite(results)


def postgres_statements(results: Sequence[AttemptResult]) -> list[Statement]:
    """The rows of the first are for ``from_postgres``."""
    if all(map(_is_first_success, results)):
        rows = _as_json([_postgres_row(result, {}) for result in results])
        return [Statement(postgres.FINISH_FIRST_SUCCESSES, {"results": rows})]
    rows = _as_json(
        [_postgres_row(r, _json_fields(r.transition)) for r in _with_fingerprints(results)]
    )
    statements = [Statement(postgres.FINISH_ATTEMPTS, {"results": rows})]
    if old := _old_snoozes(results):
        statements.append(Statement(postgres.FORGET_SNOOZES, {"jobs": json.dumps(old)}))
    return statements


def from_postgres(rows: Rows) -> NewStates:
    return {(id, attempt): _STATES[state] for id, attempt, state in rows}


def find_unwritten(results: Sequence[AttemptResult]) -> tuple[NewStates, set[AttemptKey]]:
    """Of results that a write left out: those written before, and those whose row was locked.

    The first are from a call whose reply was lost. The rest of the results are a stale owner's.
    """
    errors = {result.key: result.error for result in results}
    rows = Attempt.objects.filter(job__in=[id for id, _ in errors]).values_list(
        "job", "number", "outcome", "_error", "job__state", "job__attempts"
    )
    written, locked = {}, set()
    for id, number, outcome, error, state, latest in rows:
        if (key := (id, number)) not in errors:
            continue
        if outcome is None and state == JobState.RUNNING and latest == number:
            locked.add(key)
        # Another worker's recovery also writes "lost", with an error of its own.
        elif outcome and (outcome != Outcome.LOST or error == errors[key]):
            written[key] = JobState(state)
    return written, locked


def _old_snoozes(results: Sequence[AttemptResult]) -> list[Row]:
    return [
        {"id": result.job_id, "oldest": result.attempt - KEPT_SNOOZES + 1}
        for result in results
        if result.attempt > KEPT_SNOOZES
    ]


def _with_fingerprints(results: Sequence[AttemptResult]) -> Sequence[AttemptResult]:
    causes = [
        (result, Cause(result.wire_name, error_type, result.transition.origin))
        for result in results
        if (error_type := result.transition.error_type)
    ]
    fingerprints = register({cause for _, cause in causes})
    for result, cause in causes:
        result.transition = result.transition._replace(fingerprint=fingerprints[cause])
    return results


def _is_first_success(result: AttemptResult) -> bool:
    has_more = result.warnings or result.error or result.log or result.progress
    return result.transition is lifecycle.SUCCEEDED and result.attempt == 1 and not has_more


def _as_json(rows: list[Row]) -> str:
    return json.dumps(rows, separators=(",", ":"))


def _postgres_row(result: AttemptResult, fields: Row) -> Row:
    row = {"job_id": result.job_id, "attempt": result.attempt, **fields}
    for name in ("error", "output", "warnings", "log"):
        if text := getattr(result, name):
            row[name] = text
    if result.progress:
        row["progress_done"], row["progress_total"] = result.progress
    if result.tags:
        row["tag_keys"] = [tag.key for tag in result.tags]
        row["tag_values"] = [tag.value for tag in result.tags]
    return row


@lru_cache
def _json_fields(transition: Transition) -> Row:
    given = transition._replace(origin=None)._asdict()
    return {
        name: value for name, value in given.items() if value is not None and value is not False
    }


def _finish_on_sqlite(results: Sequence[AttemptResult]) -> NewStates:
    cursor, now = SQLiteCursor(), db.now()
    found = cursor.fetch_dicts(sqlite.READ_JOBS, ids=json.dumps([r.job_id for r in results]))
    worker_ms = {row["id"]: row.pop("worker_ms") for row in found}
    stored = {row.pop("id"): JobRow(**row) for row in found}
    states: NewStates = {}
    jobs, attempts, tags, totals = [], [], [], []
    for result in _with_fingerprints(results):
        id = result.job_id
        if id not in stored or not _is_owned(stored[id], result, now):
            continue
        row, outcome = lifecycle.after_attempt(stored.pop(id), result.transition, now)
        states[result.key] = JobState(row.state)
        output = result.output or CLEAR_OUTPUT if row.state == JobState.SUCCEEDED else None
        jobs.append({"id": id, "output": output, **vars(row)})
        fingerprint = result.transition.fingerprint
        attempts.append(
            {
                "job_id": id,
                "number": result.attempt,
                "finished_at": now,
                "outcome": outcome.value,
                "error_type": result.transition.error_type,
                "fingerprint": fingerprint,
                "failed_at": fingerprint and now,
                "dead_lettered": fingerprint and row.state == JobState.DEAD_LETTERED,
                "error": result.error,
                "warnings": result.warnings,
                "log": result.log,
                "progress_done": result.progress and result.progress[0],
                "progress_total": result.progress and result.progress[1],
            }
        )
        tags += [{"job_id": id, "key": tag.key, "value": tag.value} for tag in result.tags]
        if result.attempt > KEPT_SNOOZES and worker_ms[id] is not None:
            counts = outcome not in (Outcome.LOST, Outcome.RELEASED)
            totals.append({"id": id, "before": worker_ms[id], "counts": counts})
    cursor.write(sqlite.UPDATE_JOB, jobs)
    cursor.write(sqlite.FINISH_ATTEMPT, attempts)
    cursor.write(sqlite.TIME_JOB, [{"id": id} for id, _ in states])
    cursor.write(sqlite.ADD_WORKER_TIME, totals)
    cursor.write(sqlite.FORGET_SNOOZES, _old_snoozes(results))
    cursor.write(sqlite.INSERT_TAG, tags)
    return states


def _is_owned(row: JobRow, result: AttemptResult, now: datetime) -> bool:
    """The stale-owner guard. An attempt is lost only if its lease was not renewed meanwhile."""
    if row.state != JobState.RUNNING or row.attempts != result.attempt:
        return False
    expired = row.lease_expires_at is not None and row.lease_expires_at < now
    return expired or not result.transition.lost_with_worker
