"""Enqueueing. Each statement is one round trip, and so needs no transaction of its own."""

from collections.abc import Sequence
from contextlib import nullcontext
from datetime import datetime, timedelta
from typing import Any

from jobs import db
from jobs.conf import config
from jobs.core.order import USUAL
from jobs.store.postgres.session import Query, as_json
from jobs.store.prepared import PreparedJob
from jobs.store.statements import NOW

# For a single job, planning costs more than running, so that case has a simpler statement.
INSERT_JOB = f"""
WITH job AS (
    INSERT INTO backwave_job (
        wire_name, queue, enqueued_at, due_at, max_attempts, budget, payload, parent_id,
        waits_for, priority, fair_key, lane)
    VALUES (%(wire_name)s, %(queue)s, {NOW},
        coalesce(%(due_at)s::timestamptz, {NOW} + %(delay)s::interval),
        %(max_attempts)s, %(max_attempts)s, %(payload)s, %(parent_id)s,
        %(waits_for)s, %(priority)s, %(fair_key)s, %(lane)s)
    RETURNING id, CASE WHEN %(notify)s THEN pg_notify('backwave_jobs', '') END
), tag AS (
    INSERT INTO backwave_tag (job_id, key, value)
    SELECT id, unnest(%(tag_keys)s::text[]), unnest(%(tag_values)s::text[]) FROM job
)
SELECT id FROM job
"""

_LISTS = {
    **dict.fromkeys(("wire_name", "queue", "payload", "waits_for", "fair_key", "lane"), "text"),
    **dict.fromkeys(("limit_key", "unique_key", "callback"), "text"),
    **dict.fromkeys(("due_at", "tick", "deadline"), "timestamptz"),
    **dict.fromkeys(("delay", "expires_in", "timeout"), "float8"),
    **dict.fromkeys(("max_attempts", "priority"), "int"),
    **dict.fromkeys(("parent_id", "batch_id"), "bigint"),
    "is_debounced": "bool",
}
_NAMES = ", ".join(_LISTS)

# "columns" is a JSON object of lists. "tag_job" holds each tag's job, as its position from 1.
INSERT_JOBS = f"""
WITH given AS MATERIALIZED (
    SELECT *, ARRAY(SELECT nextval('backwave_job_id_seq') FROM unnest(max_attempts)) AS id
    FROM json_to_record(%(columns)s::json) AS given(
        {", ".join(f"{name} {kind}[]" for name, kind in _LISTS.items())},
        tag_job int[], tag_key text[], tag_value text[])
), job AS (
    INSERT INTO backwave_job (id, wire_name, queue, enqueued_at, due_at, waits_for, max_attempts,
        budget, payload, parent_id, limit_key, unique_key, tick, priority, fair_key, lane,
        deadline, timeout, is_debounced, batch_id, callback)
    SELECT new.id, new.wire_name, new.queue, {NOW}, due, new.waits_for, new.max_attempts,
        new.max_attempts, new.payload, new.parent_id, new.limit_key, new.unique_key, new.tick,
        coalesce(new.priority, 0), new.fair_key, coalesce(new.lane, '{USUAL.lane}'),
        coalesce(new.deadline, due + make_interval(secs => new.expires_in)), new.timeout,
        new.is_debounced, new.batch_id, new.callback
    FROM given, unnest(id, {_NAMES}) AS new(id, {_NAMES}), LATERAL (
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
    is_plain = len(jobs) == 1 and not (_has_extras(jobs[0]) or jobs[0].batch_id)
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


def _has_extras(job: PreparedJob) -> bool:
    return bool(job.limited or job.key or job.tick or job.order.expires or job.order.timeout)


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
        "waits_for": job.waits_for,
        "priority": job.order.priority,
        "fair_key": job.order.fair_key,
        "lane": job.order.lane,
        "tag_keys": [tag.key for tag in tags],
        "tag_values": [tag.value for tag in tags],
    }
    return Query(INSERT_JOB, parameters)


def _for_many(jobs: Sequence[PreparedJob]) -> Query:
    """A few long lists cost Python and PostgreSQL less than a record for each job."""
    parents = [job.parent_id for job in jobs]
    # In any order, which saves sorting them.
    tags = [tag for job in jobs for tag in job.tags._tags]
    columns: dict[str, list[Any]] = {
        "wire_name": [job.wire_name for job in jobs],
        "queue": [job.queue for job in jobs],
        **_times("due_at", "delay", [job.run_after for job in jobs]),
        "waits_for": [job.waits_for for job in jobs],
        "max_attempts": [job.max_attempts for job in jobs],
        "payload": [job.payload for job in jobs],
        # unnest() fills a short list with nulls.
        "parent_id": parents if any(parents) else [],
        "tag_job": [position for position, job in enumerate(jobs, 1) for _ in range(len(job.tags))],
        "tag_key": [tag.key for tag in tags],
        "tag_value": [tag.value for tag in tags],
    }
    if any(job.order is not USUAL for job in jobs):
        orders = [job.order for job in jobs]
        columns |= {
            "priority": [order.priority for order in orders],
            "fair_key": [order.fair_key for order in orders],
            "lane": [order.lane for order in orders],
            "timeout": [order.timeout and order.timeout.total_seconds() for order in orders],
            **_times("deadline", "expires_in", [order.expires for order in orders]),
        }
    if any(members := [job.batch_id for job in jobs]):
        columns |= {"batch_id": members, "callback": [job.callback for job in jobs]}
    if any(map(_has_extras, jobs)):
        columns |= {
            "limit_key": [job.limited and job.limited.key for job in jobs],
            "unique_key": [job.key and job.key.digest for job in jobs],
            "is_debounced": [job.debounce and True for job in jobs],
            "tick": [job.tick for job in jobs],
        }
    return Query(INSERT_JOBS, {"columns": as_json(columns)})


def _times(
    at: str, after: str, times: Sequence[datetime | timedelta | None]
) -> dict[str, list[Any]]:
    return {
        at: [each if isinstance(each, datetime) else None for each in times],
        after: [each.total_seconds() if isinstance(each, timedelta) else None for each in times],
    }
