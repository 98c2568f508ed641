"""Live workers, the releases that they have run, and what is paused."""

from django.db import models

from jobs.core.fields import MAX_QUEUE_LENGTH, MAX_RELEASE_LENGTH
from jobs.models.base import ExactTextField, Model


class Worker(Model):
    """A worker process. It counts as alive until ``expires_at``, which its heartbeat extends."""

    # The same text as Attempt.worker.
    name = ExactTextField(max_length=300, unique=True)
    # In priority order. An empty list means every queue.
    queues = models.JSONField(default=list)
    # Zero for a worker that only does maintenance.
    concurrency = models.IntegerField()
    started_at = models.DateTimeField()
    seen_at = models.DateTimeField()
    expires_at = models.DateTimeField()
    # Until then none of its jobs is lost, not even one whose locked row it could not renew.
    lease_expires_at = models.DateTimeField(null=True)
    # Its executors and memory, whether it is stopping, and the limited types and the schedules
    # that its code declares.
    status = models.JSONField(null=True)
    # The format of the facet index that it maintains.
    index_format = ExactTextField(max_length=16, null=True)


class Release(Model):
    """A value of ``BACKWAVE["RELEASE"]``. Its first attempt adds the row, for good."""

    name = ExactTextField(max_length=MAX_RELEASE_LENGTH, primary_key=True)
    started_at = models.DateTimeField(db_index=True)


class Queue(Model):
    """A queue needs a row only once it has been paused."""

    name = ExactTextField(max_length=MAX_QUEUE_LENGTH, unique=True)
    paused_at = models.DateTimeField(null=True)


class Pause(Model):
    """A paused job type or fair key."""

    # The job's column: "wire_name" or "fair_key".
    field = ExactTextField(max_length=16)
    value = ExactTextField(max_length=300)
    paused_at = models.DateTimeField()

    class Meta(Model.Meta):
        constraints = [models.UniqueConstraint(name="backwave_pause_of", fields=["field", "value"])]
