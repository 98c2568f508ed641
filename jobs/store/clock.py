"""Bringing back what was dated ahead while the database's clock was wrong."""

import logging

from django.db.models import F

from jobs import db
from jobs.core.states import Engine, JobState
from jobs.core.times import CLOCK_TOLERANCE
from jobs.models import Attempt, Job, Worker
from jobs.store import get_store

logger = logging.getLogger("jobs.worker")


def undo_future_times() -> None:
    """What was enqueued or failed in the future is due now, and a worker seen then has gone.

    A job that was enqueued for later stays as it is, since that time may be its caller's own.
    """
    now = db.now()
    ahead = now + CLOCK_TOLERANCE
    ours = Job.objects.filter(engine=Engine.BACKWAVE.value)
    waiting = ours.filter(state=JobState.SCHEDULED.value).filter(due_at__gt=now)
    new = Job.objects.filter(enqueued_at__gt=ahead).order_by("enqueued_at")
    failed = Attempt.objects.filter(failed_at__gt=ahead).order_by("failed_at")
    # A live worker's next heartbeat corrects its row, and its leases.
    gone = Worker.objects.filter(seen_at__gt=ahead)
    if not (new.values("id")[:1] or failed.values("job")[:1] or gone.exists()):
        return
    stuck = waiting.filter(id__in=new.values("id"), due_at__lte=F("enqueued_at"), attempts=0)
    retries = waiting.filter(id__in=failed.filter(number=F("job__attempts")).values("job"))
    held = ours.filter(
        state=JobState.RUNNING.value,
        history__number=F("attempts"),
        history__worker__in=gone.values("name"),
    )
    with db.writing():
        moved = stuck.update(enqueued_at=now, due_at=now)
        moved += retries.filter(due_at__gt=ahead).update(due_at=now)
        moved += held.update(lease_expires_at=ahead)
        gone.update(seen_at=now, expires_at=ahead, lease_expires_at=ahead)
        if moved:
            logger.warning("The clock was ahead, so the times of %s jobs were brought back.", moved)
            get_store().wake_workers()
