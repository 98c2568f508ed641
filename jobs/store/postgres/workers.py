"""A worker's row and its leases, and waking workers."""

from jobs import db
from jobs.conf import config
from jobs.core.fields import INDEX_FORMAT
from jobs.store.postgres.session import Query, as_json, fetch
from jobs.store.results import AttemptRef, Heartbeat
from jobs.store.statements import CLOCK

RENEW_LEASES = f"""
UPDATE backwave_job SET lease_expires_at = {CLOCK} + make_interval(secs => %(lease)s)
WHERE id IN (
    SELECT id FROM backwave_job job
    WHERE state = 'running' AND %(worker)s = (
        SELECT worker FROM backwave_attempt WHERE job_id = job.id AND number = job.attempts)
    FOR NO KEY UPDATE SKIP LOCKED)
"""

RENEW_WORKER = f"""
INSERT INTO backwave_worker (name, index_format, queues, concurrency, status, started_at, seen_at,
    expires_at, lease_expires_at)
VALUES (%(worker)s, %(index_format)s,
    %(queues)s::jsonb, %(concurrency)s, %(status)s::jsonb, {CLOCK},
    {CLOCK}, {CLOCK} + make_interval(secs => %(life)s),
    {CLOCK} + make_interval(secs => %(lease)s))
ON CONFLICT (name) DO UPDATE SET status = excluded.status, seen_at = excluded.seen_at,
    expires_at = excluded.expires_at, lease_expires_at = excluded.lease_expires_at
"""

LIST_HELD_ATTEMPTS = """
SELECT id, attempts, cancel_requested FROM backwave_job job
WHERE state = 'running' AND %(worker)s = (
    SELECT worker FROM backwave_attempt WHERE job_id = job.id AND number = job.attempts)
"""

# The table locks that a renewal needs.
WAIT_FOR_WRITERS = "LOCK backwave_job, backwave_attempt, backwave_worker IN ROW EXCLUSIVE MODE"


def renew(heartbeat: Heartbeat) -> None:
    row = heartbeat._asdict() | {
        "queues": as_json([*heartbeat.queues]),
        "status": as_json(heartbeat.status),
        "life": heartbeat.life,
        "index_format": INDEX_FORMAT,
    }
    fetch(Query(RENEW_LEASES, row), Query(RENEW_WORKER, row))


def held_by(worker: str) -> dict[AttemptRef, bool]:
    (rows,) = fetch(Query(LIST_HELD_ATTEMPTS, {"worker": worker}))
    return {(id, number): cancel for id, number, cancel in rows}


def wait_for_writers() -> None:
    with db.writing():
        fetch(Query(WAIT_FOR_WRITERS, {}))


def can_notify() -> bool:
    return config().notify


def wake_workers() -> None:
    if can_notify():
        fetch(Query("SELECT pg_notify('backwave_jobs', '')", {}))
