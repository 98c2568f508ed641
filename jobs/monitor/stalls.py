"""Why a job is not getting on as its state suggests."""

from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum

from django.db.models import Exists, F, OuterRef, Q

from jobs.db import reading
from jobs.models import Attempt, Queue, Worker
from jobs.monitor.snapshots import JobSnapshot
from jobs.query import Engine, JobState


class Stall(StrEnum):
    PAUSED = "paused"
    """The job is due, and its queue is paused."""
    UNRESPONSIVE = "unresponsive"
    """The job is running, and its worker has stopped reporting. Nothing has recovered it yet."""


def find_stalls(jobs: Sequence[JobSnapshot]) -> dict[int, Stall]:
    """The stalled among these jobs, by id, in at most two queries."""
    running = [job.id for job in jobs if job.state is JobState.RUNNING]
    scheduled = [j for j in jobs if j.state is JobState.SCHEDULED and j.engine is Engine.BACKWAVE]
    if not (running or scheduled):
        return {}
    with reading.snapshot() as snapshot:
        paused = paused_queues() if scheduled else {}
        waiting = [j.id for j in scheduled if j.queue in paused and j.due_at <= snapshot.now]
        silent = _unresponsive(running, snapshot.now) if running else []
    return dict.fromkeys(waiting, Stall.PAUSED) | dict.fromkeys(silent, Stall.UNRESPONSIVE)


def paused_queues() -> dict[str, datetime | None]:
    """When each paused queue was paused."""
    return dict(Queue.objects.exclude(paused_at=None).values_list("name", "paused_at"))


def _unresponsive(ids: list[int], now: datetime) -> list[int]:
    """A worker's own heartbeat decides. One with no row, such as Celery's, has only the lease."""
    worker = Worker.objects.filter(name=OuterRef("worker"))
    attempts = Attempt.objects.filter(
        Exists(worker) | Q(job__lease_expires_at__lt=now),
        ~Exists(worker.filter(expires_at__gt=now)),
        job_id__in=ids,
        number=F("job__attempts"),
        outcome=None,
    )
    return list(attempts.values_list("job_id", flat=True))
