"""Searches of sensitive data, and what is remembered of erased jobs."""

from django.db import models
from django.db.models import Q

from jobs.core.fields import DIGEST_LENGTH
from jobs.models.base import ExactTextField, MadeInScope, Model
from jobs.models.celery import MAX_TASK_ID_LENGTH


class StoredSearch(MadeInScope):
    created_at = models.DateTimeField(db_index=True)
    within = models.JSONField()
    total = models.BigIntegerField()
    scanned = models.BigIntegerField(default=0)
    matches = models.BigIntegerField(default=0)
    unreadable = models.BigIntegerField(default=0)
    is_done = models.BooleanField(default=False)
    # The matches, as a bitmap.
    job_ids = models.BinaryField()
    # Only until it is done: the lowest id that it has scanned, its filter and its text.
    before = models.BigIntegerField(null=True)
    query = models.JSONField(null=True)
    _text = models.TextField(db_column="text", null=True)


class Erasure(Model):
    """A job that was erased while it ran, or one Celery id of an erased job."""

    job_id = models.BigIntegerField(db_index=True)
    # True while the job's row is still there.
    is_running = models.BooleanField(default=False)
    task_digest = ExactTextField(max_length=DIGEST_LENGTH, null=True)
    publication = ExactTextField(max_length=32, null=True)
    # The id itself, if workers must still discard its message.
    revoking = ExactTextField(max_length=MAX_TASK_ID_LENGTH, null=True)
    expires_at = models.DateTimeField(db_index=True)

    class Meta(Model.Meta):
        indexes = [
            models.Index(name="backwave_erasure_task", fields=["task_digest"]),
            models.Index(
                name="backwave_erasure_running", fields=["id"], condition=Q(is_running=True)
            ),
        ]
