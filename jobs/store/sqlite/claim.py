"""Starting attempts."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime, timedelta

from jobs import db
from jobs.conf import config
from jobs.store.claim import Claim, ClaimRequest, ClaimResult
from jobs.store.sqlite.session import Cursor

# Skips through the index from one queue's name to the next. The longest wait comes first.
LIST_DUE_QUEUES = """
WITH RECURSIVE found(name) AS (
    SELECT (
        SELECT queue FROM backwave_job WHERE state = 'scheduled' AND engine = 'backwave'
        ORDER BY queue, due_at LIMIT 1)
    UNION ALL
    SELECT (
        SELECT queue FROM backwave_job
        WHERE state = 'scheduled' AND engine = 'backwave' AND queue > name
        ORDER BY queue, due_at LIMIT 1)
    FROM found WHERE name IS NOT NULL
)
SELECT name FROM found JOIN backwave_job head ON head.id = (
    SELECT id FROM backwave_job
    WHERE state = 'scheduled' AND engine = 'backwave' AND queue = name AND due_at <= %(now)s
    ORDER BY due_at, id LIMIT 1)
ORDER BY head.due_at, head.id
"""

_DUE_JOBS = """
SELECT id, attempts + 1, wire_name, queue, max_attempts, budget,
    isolate IS TRUE OR run_alone OR wire_name IN (SELECT value FROM json_each(%(isolated_types)s))
        AS isolated,
    run_alone, coalesce(grace_until <= %(now)s, 0), payload, tick
FROM backwave_job INDEXED BY {index}
WHERE state = 'scheduled' AND engine = 'backwave' AND due_at <= %(now)s AND {condition}
    AND NOT (isolated AND %(isolated_limit)s = 0 OR run_alone AND %(skip_alone)s)
ORDER BY due_at, id LIMIT %(limit)s
"""
LIST_PAUSED_QUEUES = "SELECT name FROM backwave_queue WHERE paused_at IS NOT NULL"
LIST_DUE_JOBS_IN_QUEUE = _DUE_JOBS.format(index="backwave_job_due", condition="queue = %(queue)s")
# For every queue. It skips the jobs of paused queues one by one.
LIST_OLDEST_DUE_JOBS = _DUE_JOBS.format(
    index="backwave_job_oldest_due",
    condition=f"attempts >= 0 AND queue NOT IN ({LIST_PAUSED_QUEUES})",
)

HAS_PAUSED_BACKLOG = """
SELECT 1 FROM backwave_queue WHERE paused_at IS NOT NULL AND (
    SELECT id FROM backwave_job WHERE state = 'scheduled' AND engine = 'backwave' AND queue = name
    ORDER BY due_at, id LIMIT 1 OFFSET %(size)s) IS NOT NULL LIMIT 1
"""

START_JOBS = """
UPDATE backwave_job
SET state = 'running', attempts = attempts + 1, retrying = 0, release = %(release)s,
    lease_expires_at = %(lease_expires_at)s
WHERE id IN (SELECT value FROM json_each(%(ids)s))
"""

START_ATTEMPTS = """
INSERT INTO backwave_attempt (job_id, number, worker, release, due_at, started_at)
SELECT id, attempts, %(worker)s, release, due_at, %(now)s FROM backwave_job
WHERE id IN (SELECT value FROM json_each(%(ids)s))
"""

INSERT_RELEASE = """
INSERT INTO backwave_release (name, started_at) VALUES (%(release)s, %(now)s) ON CONFLICT DO NOTHING
"""


def claim(request: ClaimRequest) -> ClaimResult:
    cursor = Cursor()
    # Look first, so that an idle worker never takes the write lock.
    if not db.connection().in_atomic_block and not _due(cursor, replace(request, limit=1)):
        return ClaimResult([], cut_short=False)
    with db.writing():
        due = _due(cursor, request)
        claims, isolated = [], 0
        for job in due:
            isolated += job.isolated
            if job.alone or isolated > request.isolated_limit:
                break
            claims.append(job)
        cut_short = len(claims) < len(due)
        if request.idle and not claims:
            claims = due[:1]
        result = ClaimResult.of(claims, request, cut_short=cut_short)
        start([job.job_id for job in result.claims], request, db.now())
    return result


def start(ids: Collection[int], request: ClaimRequest, now: datetime) -> None:
    """Every attempt starts here."""
    if not ids:
        return
    cursor, listed, release = Cursor(), list(ids), config().release
    expiry = now + timedelta(seconds=request.lease)
    cursor.fetch(START_JOBS, ids=listed, lease_expires_at=expiry, release=release)
    cursor.fetch(START_ATTEMPTS, ids=listed, worker=request.worker, now=now)
    if release:
        cursor.fetch(INSERT_RELEASE, release=release, now=now)


def has_paused_backlog(size: int) -> bool:
    return bool(Cursor().fetch(HAS_PAUSED_BACKLOG, size=size))


def _due(cursor: Cursor, request: ClaimRequest) -> list[Claim]:
    now = db.now()
    shared = {
        "now": now,
        "skip_alone": request.skip_alone,
        "isolated_limit": request.isolated_limit,
        "isolated_types": list(request.isolated_types),
    }
    if not request.goes_by_queue:
        rows = cursor.fetch(LIST_OLDEST_DUE_JOBS, limit=request.limit, **shared)
        return [Claim(*row) for row in rows]
    queues = request.queues or [name for (name,) in cursor.fetch(LIST_DUE_QUEUES, now=now)]
    paused = {name for (name,) in cursor.fetch(LIST_PAUSED_QUEUES)}
    due: list[Claim] = []
    for queue in queues:
        if queue not in paused and (room := request.limit - len(due)):
            rows = cursor.fetch(LIST_DUE_JOBS_IN_QUEUE, queue=queue, limit=room, **shared)
            due += [Claim(*row) for row in rows]
    return due
