"""What actions and maintenance read and change of a Celery job, beyond the job's own row."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.db.models import QuerySet

from jobs import db
from jobs.codec.encoding import decode
from jobs.conf import config
from jobs.core.states import Engine, JobState
from jobs.core.tags import JobTag
from jobs.integrations.celery.store import statements
from jobs.integrations.celery.store.reports import Obstacle, TaskRef
from jobs.models import CeleryTask, Erasure
from jobs.store import actions, get_store


@dataclass(frozen=True, slots=True)
class StoredMessage:
    payload: Any = field(repr=False)
    envelope: Any = field(repr=False)
    later_tags: list[JobTag | None]
    """``None`` where a redaction has erased one."""


def find_obstacle(job_id: int) -> Obstacle | None:
    found = _current(job_id).values_list("obstacle", flat=True)[:1] or [Obstacle.NOT_STORED]
    return Obstacle(found[0]) if found[0] else None


def requeue(job_id: int, task_id: str, publication: str, due_at: datetime) -> StoredMessage:
    """Schedule the job under a new id. Its message is returned, or ``UndecryptableData`` raised."""
    # A quick worker reports the new id before this transaction commits. It must wait for us, or
    # it would make a second job.
    get_store().run(statements.lock([task_id]))
    columns = "id", "declared", "later_tags", "_message", "job___payload"
    id, declared, later_tags, message, payload = (
        _current(job_id).select_for_update(no_key=True).values_list(*columns).get()
    )
    stored = StoredMessage(
        decode(payload),
        decode(message),
        [pair and JobTag(*pair) for pair in json.loads(later_tags or "[]")],
    )
    CeleryTask.objects.filter(id=id).update(
        superseded=True, expires_at=None, later_tags=None, _message=None
    )
    CeleryTask.objects.create(
        job_id=job_id,
        task_id=task_id,
        publication=publication,
        declared=declared,
        later_tags=later_tags,
        _message=message,
    )
    actions.requeue({job_id: due_at})
    return stored


def shares_its_id(job_id: int) -> bool:
    """Whether another unfinished job has the same Celery id, and would be revoked with it."""
    same = CeleryTask.objects.filter(task_id__in=_current(job_id).values("task_id"))
    return same.filter(superseded=False, job__finished_at=None).exclude(job=job_id).exists()


def mark_revoking(job_id: int) -> str | None:
    """Note that workers must discard the job's message, and return its id."""
    _current(job_id).update(revoking=True)
    return _current(job_id).values_list("task_id", flat=True).first()


def list_revoking(limit: int) -> list[str]:
    """The newest cancelled ids whose messages may still wait in the broker."""
    waiting = CeleryTask.objects.filter(revoking=True).order_by("-id")
    erased = Erasure.objects.filter(revoking__isnull=False).order_by("-id")
    ids = [
        *erased.values_list("revoking", flat=True)[:limit],
        *waiting.values_list("task_id", flat=True)[:limit],
    ]
    return list(map(str, ids[:limit]))


def find_overdue(limit: int) -> list[TaskRef]:
    """Tasks whose run has let its lease run out, or whose message has expired unseen."""
    now = db.now()
    tasks = CeleryTask.objects.values_list("task_id", "nesting")
    timed_out = tasks.filter(
        superseded=False,
        job__state=JobState.RUNNING.value,
        job__engine=Engine.CELERY.value,
        job__lease_expires_at__lte=now,
    )
    # A worker that took the message just in time gets a lease's length to say so.
    expired = tasks.filter(expires_at__lte=now - config().celery_lease)
    unseen = expired.exclude(job__state=JobState.RUNNING.value)
    return [TaskRef(*ref) for ref in (*timed_out[:limit], *unseen[:limit])]


def _current(job_id: int) -> QuerySet[CeleryTask]:
    return CeleryTask.objects.filter(job_id=job_id, superseded=False)
