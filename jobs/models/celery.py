"""Celery's task ids and workers. This module loads without Celery installed."""

from django.db import models
from django.db.models import Q

from jobs.models.base import ExactTextField, Model
from jobs.models.job import Job

MAX_TASK_ID_LENGTH = 255


class CeleryTask(Model):
    """One Celery id of a job. A requeue adds another, since workers remember revoked ids."""

    job_column = "job_id"

    job = models.ForeignKey(Job, models.CASCADE, related_name="celery_tasks")
    task_id = ExactTextField(max_length=MAX_TASK_ID_LENGTH)
    # Task.replace() hands its id to another task, one level deeper, which is another job.
    nesting = models.IntegerField(default=0)
    # Each publish marks its message, since a caller may use one id for several tasks. NULL if the
    # publisher did not have the integration, and in old rows.
    publication = ExactTextField(max_length=32, null=True)
    # True once a requeue has given the job a newer id.
    superseded = models.BooleanField(default=False)
    # True once a process that has the task's code has reported its labels and retry limit.
    declared = models.BooleanField(default=False)
    # The latest runs under this id as JSON, to match a report with its attempt in any order.
    runs = models.TextField(default="[]")
    # The message's expiry. Kept because a broker may drop an expired message silently.
    expires_at = models.DateTimeField(null=True)
    # True from a cancel until a worker has discarded the message.
    revoking = models.BooleanField(default=False)

    # Why the task cannot be published again, if it cannot.
    obstacle = ExactTextField(max_length=16, null=True)
    # The tags of the tasks that follow this one, as JSON. The message refers to them by
    # position, so that a redaction can erase one without any key.
    later_tags = models.TextField(null=True)
    # Headers, routing and the rest of the chain. The arguments are the job's payload.
    _message = models.TextField(db_column="message", null=True)

    class Meta(Model.Meta):
        indexes = [
            models.Index(name="backwave_celery_by_id", fields=["task_id"]),
            models.Index(
                name="backwave_celery_expires",
                fields=["expires_at"],
                condition=Q(expires_at__isnull=False),
            ),
            models.Index(
                name="backwave_celery_revoking", fields=["id"], condition=Q(revoking=True)
            ),
        ]


class CeleryWorker(Model):
    """A Celery worker. It is no ``Worker``, since each of those counts as doing maintenance."""

    # Its node name and the id of its main process. Attempt.worker starts with the same text.
    name = ExactTextField(max_length=300, unique=True)
    # Those that it consumes from at the moment. An empty list means none.
    queues = models.JSONField(default=list)
    concurrency = models.IntegerField()
    stopping = models.BooleanField(default=False)
    started_at = models.DateTimeField()
    seen_at = models.DateTimeField()
    expires_at = models.DateTimeField()
