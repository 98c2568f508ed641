"""A worker's row and its leases."""

import json
from datetime import timedelta

from jobs import db
from jobs.core.fields import INDEX_FORMAT
from jobs.store.results import AttemptRef, Heartbeat
from jobs.store.sqlite.session import Cursor

RENEW_LEASES = """
UPDATE backwave_job SET lease_expires_at = %(lease_expires_at)s
WHERE state = 'running' AND %(worker)s = (
    SELECT worker FROM backwave_attempt
    WHERE job_id = backwave_job.id AND number = backwave_job.attempts)
"""

RENEW_WORKER = """
INSERT INTO backwave_worker (name, index_format, queues, concurrency, status, started_at, seen_at,
    expires_at, lease_expires_at)
VALUES (%(worker)s, %(index_format)s,
    %(queues)s, %(concurrency)s, %(status)s, %(now)s, %(now)s, %(expires_at)s,
    %(lease_expires_at)s)
ON CONFLICT (name) DO UPDATE SET status = excluded.status, seen_at = excluded.seen_at,
    expires_at = excluded.expires_at, lease_expires_at = excluded.lease_expires_at
"""

LIST_HELD_ATTEMPTS = """
SELECT id, attempts, cancel_requested FROM backwave_job job
WHERE state = 'running' AND %(worker)s = (
    SELECT worker FROM backwave_attempt WHERE job_id = job.id AND number = job.attempts)
"""


def renew(heartbeat: Heartbeat) -> None:
    with db.writing():
        cursor, now = Cursor(), db.now()
        row = heartbeat._asdict() | {
            "queues": list(heartbeat.queues),
            "status": json.dumps(heartbeat.status),
            "index_format": INDEX_FORMAT,
            "now": now,
            "expires_at": now + timedelta(seconds=heartbeat.life),
            "lease_expires_at": now + timedelta(seconds=heartbeat.lease),
        }
        cursor.fetch(RENEW_LEASES, **row)
        cursor.fetch(RENEW_WORKER, **row)


def held_by(worker: str) -> dict[AttemptRef, bool]:
    rows = Cursor().fetch(LIST_HELD_ATTEMPTS, worker=worker)
    return {(id, number): cancel for id, number, cancel in rows}


def wait_for_writers() -> None:
    with db.writing():
        pass


def can_notify() -> bool:
    return False


def wake_workers() -> None:
    """SQLite has no notifications, so its workers only poll."""
