"""A worker's heartbeat: its own row, and the leases on its jobs."""

import json
from collections.abc import Mapping, Sequence
from datetime import timedelta

from jobs import db
from jobs.fields import INDEX_FORMAT
from jobs.models import CeleryWorker, Worker
from jobs.store import postgres, sqlite
from jobs.store.finish import AttemptKey
from jobs.store.postgres_session import fetch, fetch_postgres
from jobs.store.sql import SQLiteCursor, Statement

# Seconds that a worker counts as alive at least, however short its leases are.
MIN_WORKER_LIFE = 5.0


def renew(
    worker: str, queues: Sequence[str], concurrency: int, lease: float, status: Mapping[str, object]
) -> None:
    """Renew the worker's row, and the lease on each of its jobs whose row is not locked."""
    life = max(lease, MIN_WORKER_LIFE)
    row: dict[str, object] = {
        "worker": worker,
        "queues": json.dumps([*queues]),
        "concurrency": concurrency,
        "index_format": INDEX_FORMAT,
        "status": json.dumps(status),
    }
    if db.is_postgres():
        row |= {"lease": lease, "life": life}
        statements = Statement(postgres.RENEW_LEASES, row), Statement(postgres.RENEW_WORKER, row)
        fetch_postgres(*statements, prepare=True)
        return
    with db.writing():
        cursor, now = SQLiteCursor(), db.now()
        row |= {
            "now": now,
            "expires_at": now + timedelta(seconds=life),
            "lease_expires_at": now + timedelta(seconds=lease),
        }
        cursor.fetch(sqlite.RENEW_LEASES, **row)
        cursor.fetch(sqlite.RENEW_WORKER, **row)


def held_by(worker: str) -> dict[AttemptKey, bool]:
    """The attempts that the worker still owns, and whether each was asked to stop."""
    rows = fetch(postgres.LIST_HELD_ATTEMPTS, sqlite.LIST_HELD_ATTEMPTS, worker=worker)
    return {(job_id, number): cancel for job_id, number, cancel in rows}


def sign_off(worker: str) -> None:
    with db.writing():
        Worker.objects.filter(name=worker).delete()


def forget_dead_workers() -> None:
    long_ago = db.now() - timedelta(minutes=5)
    for workers in (Worker.objects, CeleryWorker.objects):
        dead = workers.filter(expires_at__lt=long_ago)
        # Looking first avoids SQLite's write lock.
        if dead.exists():
            with db.writing():
                dead.delete()
