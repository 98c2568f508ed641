"""A worker's heartbeat: its own row, and the leases on its jobs."""

from collections.abc import Sequence
from datetime import timedelta

from django.db.models import F

from jobs import db
from jobs.fields import INDEX_FORMAT
from jobs.models import Attempt, Worker
from jobs.query import JobState
from jobs.store import postgres, sqlite
from jobs.store.finish import AttemptKey

MIN_WORKER_LIFE = 5.0


def renewal_statements() -> tuple[str, str]:
    """SQL that renews a worker's leases, and SQL that renews its row."""
    statements = postgres if db.is_postgres() else sqlite
    return statements.RENEW_LEASES, statements.RENEW_WORKER


def renewal_parameters(worker: str, lease: float) -> dict[str, str | float]:
    return {"worker": worker, "lease": lease, "life": max(lease, MIN_WORKER_LIFE)}


def renew(worker: str, queues: Sequence[str], concurrency: int, lease: float) -> None:
    """Renew the lease on each job that is running under one of the worker's attempts."""
    leases, row = renewal_statements()
    with db.connection().cursor() as cursor:
        cursor.execute(leases, renewal_parameters(worker, lease))
        cursor.execute(row, renewal_parameters(worker, lease))
        if cursor.rowcount:
            return
    now = db.now()
    Worker.objects.create(
        name=worker,
        queues=list(queues),
        concurrency=concurrency,
        index_format=INDEX_FORMAT,
        started_at=now,
        seen_at=now,
        expires_at=now + timedelta(seconds=max(lease, MIN_WORKER_LIFE)),
    )


def held_by(worker: str) -> dict[AttemptKey, bool]:
    """The attempts that the worker still owns, and whether each was asked to stop."""
    rows = Attempt.objects.filter(
        job__state=JobState.RUNNING.value, number=F("job__attempts"), worker=worker
    ).values_list("job_id", "number", "job__cancel_requested")
    return {(job_id, number): cancel for job_id, number, cancel in rows}


def sign_off(worker: str) -> None:
    Worker.objects.filter(name=worker).delete()


def forget_dead_workers() -> None:
    dead = Worker.objects.filter(expires_at__lt=db.now() - timedelta(minutes=5))
    # Looking first spares SQLite's write lock.
    if dead.exists():
        dead.delete()
