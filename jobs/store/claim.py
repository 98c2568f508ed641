"""Claiming due jobs: each becomes running, with a new attempt and a lease."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple

from jobs import db
from jobs.conf import config
from jobs.store import postgres, sqlite
from jobs.store.postgres_session import fetch, fetch_postgres
from jobs.store.sql import Rows, SQLiteCursor, Statement

PAUSED_BACKLOG = 200


@dataclass(frozen=True)
class ClaimRequest:
    """Which queues to claim from, and how many jobs at most."""

    worker: str
    queues: Sequence[str]
    """In priority order. Empty for every queue."""
    limit: int
    lease: float
    isolated_limit: int = 1000
    """How many of them may be isolated. With zero, such jobs are skipped."""
    isolated_types: Sequence[str] = ()
    """The wire names whose jobs are always isolated."""
    idle: bool = True
    """A job that must run alone is claimed by itself, and only by an idle worker."""
    skip_alone: bool = False
    """Whether to leave such a job out. Otherwise it holds back the jobs behind it."""
    paused_backlog: bool = False
    """What ``has_paused_backlog`` last said. It only chooses the quicker statement."""
    limited_types: Sequence[str] = ()
    """The wire names with a ``Limit``. Their jobs come back as candidates, and are not started."""

    @property
    def goes_by_queue(self) -> bool:
        return bool(self.queues) or self.paused_backlog


class Claim(NamedTuple):
    """An attempt that has begun."""

    job_id: int
    attempt: int
    wire_name: str
    queue: str
    max_attempts: int
    budget: int
    isolated: bool
    alone: bool
    grace_is_over: bool
    payload: str
    tick: datetime | None = None

    @property
    def key(self) -> tuple[int, int]:
        return self.job_id, self.attempt

    def __repr__(self) -> str:
        """Without the payload, since error trackers record the locals of a handler's callers."""
        return f"<Claim of job {self.job_id}, attempt {self.attempt}>"


@dataclass(frozen=True, slots=True)
class ClaimResult:
    claims: list[Claim]
    cut_short: bool
    """The claim stopped at a job that must run alone, or at one isolated job too many."""
    candidates: Sequence[Claim] = ()
    """The attempts that may begin, if their limits have room."""

    @classmethod
    def of(cls, taken: list[Claim], request: ClaimRequest, *, cut_short: bool) -> "ClaimResult":
        if not request.limited_types:
            return cls(taken, cut_short)
        claims = [claim for claim in taken if claim.wire_name not in request.limited_types]
        return cls(claims, cut_short, [c for c in taken if c.wire_name in request.limited_types])


def claim_jobs(request: ClaimRequest) -> ClaimResult:
    """Begin an attempt of each of the first due jobs, in order."""
    if db.is_postgres():
        return from_postgres(request, *fetch_postgres(postgres_statement(request)))
    return _claim_on_sqlite(request)


def has_paused_backlog() -> bool:
    """Whether a paused queue holds so many jobs that a claim should not skip them one by one."""
    return bool(fetch(postgres.HAS_PAUSED_BACKLOG, sqlite.HAS_PAUSED_BACKLOG, size=PAUSED_BACKLOG))


def postgres_statement(request: ClaimRequest) -> Statement:
    text = postgres.CLAIM_JOBS_BY_QUEUE if request.goes_by_queue else postgres.CLAIM_OLDEST_JOBS
    queues = list(request.queues)
    if request.goes_by_queue and not queues:
        queues = [name for (name,) in fetch_postgres(Statement(postgres.LIST_DUE_QUEUES, {}))[0]]
    lists = {
        "queues": queues,
        "isolated_types": list(request.isolated_types),
        "limited_types": list(request.limited_types),
    }
    return Statement(text, vars(request) | lists | {"release": config().release})


def from_postgres(request: ClaimRequest, rows: Rows) -> ClaimResult:
    """Each row is a position, whether the job fits, and the fields of its ``Claim``."""
    locked = [Claim._make(row[2:]) for row in sorted(rows)]
    claims = [claim for claim in locked if claim.payload is not None]
    return ClaimResult.of(claims, request, cut_short=not all(row[1] for row in rows))


def _claim_on_sqlite(request: ClaimRequest) -> ClaimResult:
    cursor = SQLiteCursor()
    # Look first, so that an idle worker never takes the write lock.
    if not db.connection().in_atomic_block and not _due(cursor, replace(request, limit=1)):
        return ClaimResult([], cut_short=False)
    with db.writing():
        due = _due(cursor, request)
        claims, isolated = [], 0
        for claim in due:
            isolated += claim.isolated
            if claim.alone or isolated > request.isolated_limit:
                break
            claims.append(claim)
        cut_short = len(claims) < len(due)
        if request.idle and not claims:
            claims = due[:1]
        result = ClaimResult.of(claims, request, cut_short=cut_short)
        start_on_sqlite([claim.job_id for claim in result.claims], request, db.now())
    return result


def start_on_sqlite(ids: Sequence[int], request: ClaimRequest, now: datetime) -> None:
    if not ids:
        return
    cursor, listed, release = SQLiteCursor(), json.dumps(ids), config().release
    expiry = now + timedelta(seconds=request.lease)
    cursor.fetch(sqlite.START_JOBS, ids=listed, lease_expires_at=expiry, release=release)
    cursor.fetch(sqlite.START_ATTEMPTS, ids=listed, worker=request.worker, now=now)
    if release:
        cursor.fetch(sqlite.INSERT_RELEASE, release=release, now=now)


def _due(cursor: SQLiteCursor, request: ClaimRequest) -> list[Claim]:
    now = db.now()
    shared = {
        "now": now,
        "skip_alone": request.skip_alone,
        "isolated_limit": request.isolated_limit,
        "isolated_types": json.dumps([*request.isolated_types]),
    }
    if not request.goes_by_queue:
        rows = cursor.fetch(sqlite.LIST_OLDEST_DUE_JOBS, limit=request.limit, **shared)
        return [Claim(*row) for row in cursor.with_zone(rows)]
    queues = request.queues or [name for (name,) in cursor.fetch(sqlite.LIST_DUE_QUEUES, now=now)]
    paused = {name for (name,) in cursor.fetch(sqlite.LIST_PAUSED_QUEUES)}
    due: list[Claim] = []
    for queue in queues:
        if queue not in paused and (room := request.limit - len(due)):
            rows = cursor.fetch(sqlite.LIST_DUE_JOBS_IN_QUEUE, queue=queue, limit=room, **shared)
            due += [Claim(*row) for row in cursor.with_zone(rows)]
    return due
