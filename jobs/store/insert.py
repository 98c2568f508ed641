"""Inserting jobs with their tags."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from jobs import db
from jobs.conf import config
from jobs.store.sql import batches
from jobs.store.wake import CHANNEL
from jobs.tags import JobTags

BATCH = 2000


@dataclass(frozen=True, slots=True)
class PreparedJob:
    """A checked job that is not stored yet."""

    wire_name: str
    queue: str
    run_after: datetime | timedelta
    max_attempts: int
    tags: JobTags
    payload: str = field(repr=False)


# Each is one statement, and so one round trip that needs no transaction of its own.
_JOB = """
INSERT INTO backwave_job ({id}wire_name, queue, enqueued_at, due_at, max_attempts, budget, payload)
"""
_TAG = "INSERT INTO backwave_tag (job_id, key, value)"
_POSTGRES_MANY = f"""
WITH given AS MATERIALIZED (
    SELECT *, ARRAY(SELECT nextval('backwave_job_id_seq') FROM unnest(budgets)) AS ids
    FROM json_to_record(%s::json) AS given(
        names text[], queues text[], times timestamptz[], delays float8[], budgets int[],
        payloads text[], owners int[], keys text[], texts text[])
), job AS (
    {_JOB.format(id="id, ")}
    SELECT id, name, queue, statement_timestamp(),
        coalesce(at, statement_timestamp() + make_interval(secs => delay)), budget, budget, payload
    FROM given, unnest(ids, names, queues, times, delays, budgets, payloads)
        AS new(id, name, queue, at, delay, budget, payload)
), tag AS (
    {_TAG} SELECT ids[unnest(owners)], unnest(keys), unnest(texts) FROM given
)
SELECT ids{{notify}} FROM given
"""
# For a lone job, planning a statement costs more than running it. So these are as plain as can be.
_POSTGRES_UNTAGGED = f"""
{_JOB.format(id="")} VALUES (%s, %s, statement_timestamp(), {{due}}, %s, %s, %s)
RETURNING id{{notify}}
"""
_POSTGRES_TAGGED = f"""
WITH job AS ({_POSTGRES_UNTAGGED}),
    tag AS ({_TAG} SELECT id, unnest(%s::text[]), unnest(%s::text[]) FROM job)
SELECT id FROM job
"""
_NOTIFY = f", pg_notify('{CHANNEL}', '')"

_SQLITE_JOB = f"{_JOB.format(id='')} VALUES (%s, %s, %s, %s, %s, %s, %s)"
_SQLITE_TAG = f"{_TAG} VALUES (%s, %s, %s)"


def insert_jobs(jobs: Sequence[PreparedJob]) -> list[int]:
    """Insert all of the jobs or none. Their ids rise in the order given."""
    postgres = db.is_postgres()
    parts = list(batches(jobs, BATCH, lambda job: len(job.payload)))
    if not parts:
        return []
    if postgres and len(parts) == 1:
        return _insert_postgres(jobs)
    insert = _insert_postgres if postgres else _insert_sqlite
    with db.writing():
        return [id for part in parts for id in insert(part)]


def _insert_postgres(jobs: Sequence[PreparedJob]) -> list[int]:
    notify = _NOTIFY if config().notify else ""
    with db.connection().cursor() as cursor:
        if len(jobs) == 1:
            cursor.execute(*_lone(jobs[0], notify))
            return [cursor.fetchone()[0]]
        columns = json.dumps(_columns(jobs), separators=(",", ":"))
        cursor.execute(_POSTGRES_MANY.format(notify=notify), [columns])
        ids: list[int] = cursor.fetchone()[0]
    return ids


def _lone(job: PreparedJob, notify: str) -> tuple[str, list[Any]]:
    due, when = "statement_timestamp()", list[object]()
    if isinstance(job.run_after, datetime):
        due, when = "%s::timestamptz", [job.run_after.isoformat()]
    elif job.run_after:
        due, when = f"{due} + make_interval(secs => %s)", [job.run_after.total_seconds()]
    values = [job.wire_name, job.queue, *when, job.max_attempts, job.max_attempts, job.payload]
    if not (tags := list(job.tags)):
        return _POSTGRES_UNTAGGED.format(due=due, notify=notify), values
    columns = [[tag.key for tag in tags], [tag.value for tag in tags]]
    return _POSTGRES_TAGGED.format(due=due, notify=notify), [*values, *columns]


def _columns(jobs: Sequence[PreparedJob]) -> dict[str, list[Any]]:
    """A few long lists cost Python and PostgreSQL less than a record for each job."""
    starts = [job.run_after for job in jobs]
    # In any order, which spares the sort.
    tags = [tag for job in jobs for tag in job.tags._tags]
    return {
        "names": [job.wire_name for job in jobs],
        "queues": [job.queue for job in jobs],
        "times": [at.isoformat() if isinstance(at, datetime) else None for at in starts],
        "delays": [at.total_seconds() if isinstance(at, timedelta) else None for at in starts],
        "budgets": [job.max_attempts for job in jobs],
        "payloads": [job.payload for job in jobs],
        "owners": [place for place, job in enumerate(jobs, 1) for _ in range(len(job.tags))],
        "keys": [tag.key for tag in tags],
        "texts": [tag.value for tag in tags],
    }


def _insert_sqlite(jobs: Sequence[PreparedJob]) -> list[int]:
    connection = db.connection()
    adapt = connection.ops.adapt_datetimefield_value
    now = db.now()
    ids = []
    with connection.cursor() as cursor:
        for job in jobs:
            due = now + job.run_after if isinstance(job.run_after, timedelta) else job.run_after
            budget = job.max_attempts
            cursor.execute(
                _SQLITE_JOB,
                [job.wire_name, job.queue, adapt(now), adapt(due), budget, budget, job.payload],
            )
            ids.append(cursor.lastrowid)
        cursor.executemany(
            _SQLITE_TAG,
            [(id, t.key, t.value) for id, job in zip(ids, jobs, strict=True) for t in job.tags],
        )
    return ids
