"""Enqueueing. Each statement is one round trip, and so needs no transaction of its own."""

from collections.abc import Sequence
from contextlib import nullcontext
from datetime import datetime, timedelta
from typing import Any

from jobs import db
from jobs.conf import config
from jobs.core import lifecycle
from jobs.store.postgres.session import Query, as_json
from jobs.store.prepared import PreparedJob
from jobs.store.statements import NOW

# For a single job, planning costs more than running, so that case has a simpler statement.
INSERT_JOB = f"""
WITH job AS (
    INSERT INTO backwave_job (
        wire_name, queue, enqueued_at, due_at, max_attempts, budget, payload, parent_id)
    VALUES (%(wire_name)s, %(queue)s, {NOW},
        coalesce(%(due_at)s::timestamptz, {NOW} + %(delay)s::interval),
        %(max_attempts)s, %(max_attempts)s, %(payload)s, %(parent_id)s)
    RETURNING id, CASE WHEN %(notify)s THEN pg_notify('backwave_jobs', '') END
), tag AS (
    INSERT INTO backwave_tag (job_id, key, value)
    SELECT id, unnest(%(tag_keys)s::text[]), unnest(%(tag_values)s::text[]) FROM job
)
SELECT id FROM job
"""

# "columns" is a JSON object of lists. "tag_job" holds each tag's job, as its position from 1.
INSERT_JOBS = f"""
WITH given AS MATERIALIZED (
    SELECT *, ARRAY(SELECT nextval('backwave_job_id_seq') FROM unnest(max_attempts)) AS id
    FROM json_to_record(%(columns)s::json) AS given(
        wire_name text[], queue text[], due_at timestamptz[], delay float8[], max_attempts int[],
        payload text[], parent_id bigint[], limit_key text[], held bool[], unique_key text[],
        tick timestamptz[], tag_job int[], tag_key text[], tag_value text[])
), job AS (
    INSERT INTO backwave_job (id, wire_name, queue, enqueued_at, due_at, held_since, max_attempts,
        budget, payload, parent_id, limit_key, unique_key, tick)
    SELECT new.id, new.wire_name, new.queue, {NOW},
        CASE WHEN new.held THEN %(held_due_at)s ELSE due END, CASE WHEN new.held THEN due END,
        new.max_attempts, new.max_attempts, new.payload, new.parent_id, new.limit_key,
        new.unique_key, new.tick
    FROM given, unnest(id, wire_name, queue, due_at, delay, max_attempts, payload, parent_id,
            limit_key, held, unique_key, tick)
        AS new(id, wire_name, queue, due_at, delay, max_attempts, payload, parent_id,
            limit_key, held, unique_key, tick),
        LATERAL (
            SELECT coalesce(new.due_at, {NOW} + make_interval(secs => new.delay))
        ) AS start(due)
), tag AS (
    INSERT INTO backwave_tag (job_id, key, value)
    SELECT id[unnest(tag_job)], unnest(tag_key), unnest(tag_value) FROM given
)
SELECT id, CASE WHEN %(notify)s THEN pg_notify('backwave_jobs', '') END FROM given
"""


def insert(parts: Sequence[Sequence[PreparedJob]]) -> list[int]:
    with db.writing() if len(parts) > 1 else nullcontext():
        return [id for jobs in parts for id in _insert(jobs)]


def _insert(jobs: Sequence[PreparedJob]) -> list[int]:
    is_plain = len(jobs) == 1 and not _has_keys(jobs[0])
    text, parameters = _for_one(jobs[0]) if is_plain else _for_many(jobs)
    connection = db.connection()
    # Under a SERIALIZABLE default, two enqueues could fail over their foreign keys' checks.
    pin = connection.get_autocommit() and not connection.features.uses_server_side_binding  # type: ignore[attr-defined]
    # Django's own cursor, so that the host's tools see an enqueue among its queries.
    with connection.cursor() as cursor:
        cursor.execute(
            f"{db.READ_COMMITTED};{text}" if pin else text,
            {"notify": config().notify, "now": db.test_time(), **parameters},
        )
        if pin:
            cursor.nextset()
        ids: int | list[int] = cursor.fetchone()[0]
    return [ids] if isinstance(ids, int) else ids


def _has_keys(job: PreparedJob) -> bool:
    return bool(job.limited or job.unique or job.tick)


def _for_one(job: PreparedJob) -> Query:
    start, tags = job.run_after, list(job.tags)
    parameters = {
        "wire_name": job.wire_name,
        "queue": job.queue,
        "due_at": start.isoformat() if isinstance(start, datetime) else None,
        # In seconds, since PostgreSQL's days vary in length when the clocks change.
        "delay": f"{start.total_seconds():f} s" if isinstance(start, timedelta) else None,
        "max_attempts": job.max_attempts,
        "payload": job.payload,
        "parent_id": job.parent_id,
        "tag_keys": [tag.key for tag in tags],
        "tag_values": [tag.value for tag in tags],
    }
    return Query(INSERT_JOB, parameters)


def _for_many(jobs: Sequence[PreparedJob]) -> Query:
    """A few long lists cost Python and PostgreSQL less than a record for each job."""
    starts = [job.run_after for job in jobs]
    parents = [job.parent_id for job in jobs]
    # In any order, which saves sorting them.
    tags = [tag for job in jobs for tag in job.tags._tags]
    columns: dict[str, list[Any]] = {
        "wire_name": [job.wire_name for job in jobs],
        "queue": [job.queue for job in jobs],
        "due_at": [at.isoformat() if isinstance(at, datetime) else None for at in starts],
        "delay": [at.total_seconds() if isinstance(at, timedelta) else None for at in starts],
        "max_attempts": [job.max_attempts for job in jobs],
        "payload": [job.payload for job in jobs],
        # unnest() fills a short list with nulls.
        "parent_id": parents if any(parents) else [],
        "tag_job": [position for position, job in enumerate(jobs, 1) for _ in range(len(job.tags))],
        "tag_key": [tag.key for tag in tags],
        "tag_value": [tag.value for tag in tags],
    }
    if any(map(_has_keys, jobs)):
        columns |= {
            "limit_key": [job.limited and job.limited.key for job in jobs],
            "held": [job.held for job in jobs],
            "unique_key": [job.unique and job.unique.digest for job in jobs],
            "tick": [job.tick for job in jobs],
        }
    return Query(INSERT_JOBS, {"columns": as_json(columns), "held_due_at": lifecycle.HELD_DUE_AT})
