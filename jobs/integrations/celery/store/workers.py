"""The rows that show which Celery workers are alive."""

from jobs import db
from jobs.conf import config
from jobs.integrations.celery.store.reports import Heartbeat
from jobs.models import CeleryWorker


def write_heartbeat(heartbeat: Heartbeat) -> None:
    own = CeleryWorker.objects.filter(name=heartbeat.name)
    with db.writing():
        if heartbeat.has_exited:
            own.delete()
            return
        now = db.now()
        columns = {
            "queues": heartbeat.queues,
            "concurrency": heartbeat.concurrency,
            "stopping": heartbeat.stopping,
            "seen_at": now,
            "expires_at": now + config().celery_lease,
        }
        if not own.update(**columns):
            CeleryWorker.objects.create(name=heartbeat.name, started_at=now, **columns)
