"""A worker's signs of life: its own row, and the leases on its jobs."""

from collections.abc import Sequence
from datetime import timedelta

from django.db.models import F

from jobs import db
from jobs.models import Attempt, Worker
from jobs.query import JobState
from jobs.store.finish import AttemptKey

MIN_WORKER_LIFE = 5.0

_RENEW = """
UPDATE backwave_job SET lease_expires_at = {expiry} WHERE id IN (
    SELECT id FROM backwave_job job
    WHERE state = 'running' AND {worker} = (
        SELECT worker FROM backwave_attempt WHERE job_id = job.id AND number = job.attempts)
    {lock})
"""
_BEAT = "UPDATE backwave_worker SET seen_at = {now}, expires_at = {expiry} WHERE name = {worker}"


def renewal_statements(lease: float, placeholder: str = "%s") -> tuple[str, str]:
    """SQL that renews a worker's leases, and SQL for its row. Each takes the worker's name."""
    if db.is_postgres():
        clock, lock = "statement_timestamp() + interval '{:f} s'", "FOR NO KEY UPDATE SKIP LOCKED"
    else:
        clock, lock = "strftime('%Y-%m-%d %H:%M:%f', 'now', '{:f} seconds')", ""
    if placeholder == "%s":
        clock = clock.replace("%", "%%")
    life = max(lease, MIN_WORKER_LIFE)
    return (
        _RENEW.format(expiry=clock.format(lease), worker=placeholder, lock=lock),
        _BEAT.format(now=clock.format(0), expiry=clock.format(life), worker=placeholder),
    )


def renew(worker: str, queues: Sequence[str], concurrency: int, lease: float) -> None:
    """Renew the lease on each job that is running under one of the worker's attempts."""
    leases, row = renewal_statements(lease)
    with db.connection().cursor() as cursor:
        cursor.execute(leases, [worker])
        cursor.execute(row, [worker])
        if cursor.rowcount:
            return
    now = db.now()
    Worker.objects.create(
        name=worker,
        queues=list(queues),
        concurrency=concurrency,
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
