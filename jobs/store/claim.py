"""Claiming due jobs: each becomes running, with a new attempt and a lease."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from itertools import takewhile

from jobs import db
from jobs.store import postgres, sqlite
from jobs.store.sql import Rows, SQLiteCursor, Statement, fetch_postgres


@dataclass(frozen=True)
class ClaimRequest:
    """Which queues to claim from, and how many jobs at most."""

    worker: str
    queues: Sequence[str]
    """In priority order. Empty for every queue."""
    limit: int
    lease: float
    idle: bool = True
    """A job that must run alone is claimed by itself, and only by an idle worker."""
    skip_alone: bool = False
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


def claim_jobs(request: ClaimRequest) -> ClaimResult:
    """Begin an attempt of each of the first due jobs, in order."""
    if db.is_postgres():
        return from_postgres(*fetch_postgres(postgres_statement(request)))
    return _claim_on_sqlite(request)


def postgres_statement(request: ClaimRequest) -> Statement:
    return Statement(postgres.CLAIM_JOBS, vars(request) | {"queues": list(request.queues)})


def from_postgres(rows: Rows) -> ClaimResult:
    return ClaimResult([Claim(*row[1:]) for row in rows if row[1] is not None], blocked=rows[0][0])


def _claim_on_sqlite(request: ClaimRequest) -> ClaimResult:
    cursor = SQLiteCursor()
    # Look first, so that an idle worker never takes the write lock.
    if not db.connection().in_atomic_block and not _due(cursor, replace(request, limit=1)):
        return ClaimResult([], blocked=False)
    with db.writing():
        due = _due(cursor, request)
        claims = list(takewhile(lambda claim: not claim.alone, due))
        if request.idle and not claims:
            claims = due[:1]
        ids, now = json.dumps([claim.job_id for claim in claims]), db.now()
        expiry = now + timedelta(seconds=request.lease)
        cursor.fetch(sqlite.START_JOBS, ids=ids, lease_expires_at=expiry)
        cursor.fetch(sqlite.START_ATTEMPTS, ids=ids, worker=request.worker, now=now)
    return ClaimResult(claims, blocked=len(claims) < len(due))


def _due(cursor: SQLiteCursor, request: ClaimRequest) -> list[Claim]:
    shared = {"now": db.now(), "skip_alone": request.skip_alone}
    queues = request.queues or [name for (name,) in cursor.fetch(sqlite.LIST_DUE_QUEUES, **shared)]
    due: list[Claim] = []
    for queue in queues:
        if room := request.limit - len(due):
            rows = cursor.fetch(sqlite.LIST_DUE_JOBS_IN_QUEUE, queue=queue, limit=room, **shared)
            due += [Claim(*row) for row in rows]
    return due
