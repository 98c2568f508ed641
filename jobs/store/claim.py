"""Scheduled to running. Nothing here reads a tag."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from itertools import takewhile

from jobs import db
from jobs.store.sql import Rows, Statement, fetch, sqlite_time


@dataclass(frozen=True)
class ClaimRequest:
    """What a worker has room for."""

    worker: str
    queues: Sequence[str]
    """In priority order. None at all means every queue."""
    limit: int
    lease: float
    idle: bool = True
    """A job that must run alone is claimed by itself, and only by an idle worker."""
    pass_over: bool = False
    """Whether to leave such a job out. Otherwise it holds back the jobs behind it."""


@dataclass(frozen=True, slots=True)
class Claim:
    """An attempt that has begun."""

    job_id: int
    attempt: int
    wire_name: str
    max_attempts: int
    budget: int
    alone: bool
    grace_is_over: bool
    payload: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class ClaimResult:
    claims: list[Claim]
    blocked: bool
    """The next job in line must run alone, so nothing behind it was claimed."""


_WAITING = "state = 'scheduled' AND engine = 'backwave'"
_NOT_PAUSED = "name NOT IN (SELECT name FROM backwave_queue WHERE paused_at IS NOT NULL)"
_IN_LINE = "due_at <= {now} AND NOT (run_alone AND %(pass_over)s) ORDER BY due_at, id"

# Hops through the index from one queue's name to the next, and serves the longest wait first.
_EVERY_QUEUE = f"""
WITH RECURSIVE found(name) AS (
    SELECT (SELECT queue FROM backwave_job WHERE {_WAITING} ORDER BY queue, due_at LIMIT 1)
    UNION ALL
    SELECT (
        SELECT queue FROM backwave_job WHERE {_WAITING} AND queue > name
        ORDER BY queue, due_at LIMIT 1)
    FROM found WHERE name IS NOT NULL
)
SELECT name FROM found{{heads}} ORDER BY head.due_at, head.id
"""
_HEAD = f"FROM backwave_job WHERE {_WAITING} AND queue = name AND {_IN_LINE} LIMIT 1"

_NOW = "statement_timestamp()"
_POSTGRES = f"""
WITH served AS MATERIALIZED (
    SELECT name FROM ({{queues}}) queues WHERE {_NOT_PAUSED}
), due AS MATERIALIZED (
    -- The outer limit ends the loop over the queues, so a later queue's rows are not even locked.
    SELECT row_number() OVER () AS place, id, run_alone
    FROM (
        SELECT head.* FROM served, LATERAL (
            SELECT id, run_alone FROM backwave_job
            WHERE {_WAITING} AND queue = name AND {_IN_LINE.format(now=_NOW)}
            LIMIT %(limit)s FOR NO KEY UPDATE SKIP LOCKED) head
        LIMIT %(limit)s) line
), taken AS (
    SELECT ARRAY(
        SELECT id FROM due
        WHERE place < coalesce((SELECT min(place) FROM due WHERE run_alone), place + 1)
            OR (place = 1 AND %(idle)s)
    ) AS ids
), job AS (
    UPDATE backwave_job
    SET state = 'running', attempts = attempts + 1, retrying = false,
        lease_expires_at = {_NOW} + make_interval(secs => %(lease)s)
    WHERE id = ANY ((SELECT ids FROM taken)::bigint[])
    RETURNING id, attempts, wire_name, max_attempts, budget, run_alone, grace_until, payload, due_at
), attempt AS (
    INSERT INTO backwave_attempt (job_id, number, worker, due_at, started_at)
    SELECT id, attempts, %(worker)s, due_at, {_NOW} FROM job
)
SELECT cardinality(ids) < (SELECT count(*) FROM due),
    id, attempts, wire_name, max_attempts, budget, run_alone, (grace_until <= {_NOW}) IS TRUE,
    payload
FROM taken LEFT JOIN job ON true ORDER BY array_position(ids, id)
"""
_POSTGRES_NAMED = _POSTGRES.format(queues="SELECT unnest(%(queues)s::text[]) AS name")
_POSTGRES_HEADS = f", LATERAL (SELECT due_at, id {_HEAD.format(now=_NOW)}) head"
_POSTGRES_EVERY = _POSTGRES.format(queues=_EVERY_QUEUE.format(heads=_POSTGRES_HEADS))

_SQLITE_HEADS = f" JOIN backwave_job head ON head.id = (SELECT id {_HEAD.format(now='%(now)s')})"
_SQLITE_EVERY = _EVERY_QUEUE.format(heads=_SQLITE_HEADS)
_SQLITE_PAUSED = "SELECT name FROM backwave_queue WHERE paused_at IS NOT NULL"
_SQLITE_DUE = f"""
SELECT id, attempts + 1, wire_name, max_attempts, budget, run_alone,
    coalesce(grace_until <= %(now)s, 0), payload
FROM backwave_job
WHERE {_WAITING} AND queue = %(queue)s AND {_IN_LINE.format(now="%(now)s")} LIMIT %(limit)s
"""
_SQLITE_TAKEN = "id IN (SELECT value FROM json_each(%(ids)s))"
_SQLITE_JOB = f"""
UPDATE backwave_job
SET state = 'running', attempts = attempts + 1, retrying = 0, lease_expires_at = %(expiry)s
WHERE {_SQLITE_TAKEN}
"""
_SQLITE_ATTEMPT = f"""
INSERT INTO backwave_attempt (job_id, number, worker, due_at, started_at)
SELECT id, attempts, %(worker)s, due_at, %(now)s FROM backwave_job WHERE {_SQLITE_TAKEN}
"""


def claim_jobs(request: ClaimRequest) -> ClaimResult:
    """Begin an attempt of each of the first due jobs, in order."""
    return batch(*fetch(statement(request))) if db.is_postgres() else _claim_sqlite(request)


def statement(request: ClaimRequest) -> Statement:
    """PostgreSQL's claim. ``batch`` reads its rows."""
    text = _POSTGRES_NAMED if request.queues else _POSTGRES_EVERY
    return Statement(text, vars(request) | {"queues": list(request.queues)})


def batch(rows: Rows) -> ClaimResult:
    return ClaimResult([Claim(*row[1:]) for row in rows if row[1] is not None], blocked=rows[0][0])


def _claim_sqlite(request: ClaimRequest) -> ClaimResult:
    # Look first, so that an idle worker never takes the write lock.
    connection = db.connection()
    if not connection.in_atomic_block and not _due_sqlite(replace(request, limit=1)):
        return ClaimResult([], blocked=False)
    with db.writing(), connection.cursor() as cursor:
        due = _due_sqlite(request)
        claims = list(takewhile(lambda claim: not claim.alone, due))
        if request.idle and not claims:
            claims = due[:1]
        now = db.now()
        values = {
            "worker": request.worker,
            "ids": json.dumps([claim.job_id for claim in claims]),
            "now": sqlite_time(now),
            "expiry": sqlite_time(now + timedelta(seconds=request.lease)),
        }
        cursor.execute(_SQLITE_JOB, values)
        cursor.execute(_SQLITE_ATTEMPT, values)
    return ClaimResult(claims, blocked=len(claims) < len(due))


def _due_sqlite(request: ClaimRequest) -> list[Claim]:
    values = {"now": sqlite_time(db.now()), "pass_over": request.pass_over}
    queues = request.queues
    due: list[Claim] = []
    with db.connection().cursor() as cursor:
        if not queues:
            queues = [name for (name,) in cursor.execute(_SQLITE_EVERY, values).fetchall()]
        paused = {name for (name,) in cursor.execute(_SQLITE_PAUSED).fetchall()}
        for queue in queues:
            if queue not in paused and (room := request.limit - len(due)):
                cursor.execute(_SQLITE_DUE, values | {"queue": queue, "limit": room})
                due += [Claim(*row) for row in cursor.fetchall()]
    return due
