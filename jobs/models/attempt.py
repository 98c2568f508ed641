"""The record of each run of a job."""

from django.db import models
from django.db.models import Q

from jobs.core.fields import (
    FINGERPRINT_LENGTH,
    MAX_ERROR_TYPE_LENGTH,
    MAX_RELEASE_LENGTH,
)
from jobs.models.base import DueTimeField, ExactTextField, Model
from jobs.models.job import Job


class Attempt(Model):
    job_column = "job_id"

    job = models.ForeignKey(Job, models.CASCADE, related_name="history", db_index=False)
    number = models.IntegerField()
    worker = ExactTextField(max_length=300)
    release = ExactTextField(max_length=MAX_RELEASE_LENGTH, null=True)
    due_at = DueTimeField()
    started_at = models.DateTimeField()
    # Both stay NULL while the attempt runs.
    finished_at = models.DateTimeField(null=True)
    outcome = ExactTextField(max_length=16, null=True)
    error_type = ExactTextField(max_length=MAX_ERROR_TYPE_LENGTH, null=True)
    # These three are set only with an error type. So a success changes no indexed column, and
    # PostgreSQL can update its row without touching an index. failed_at is when that was
    # recorded, which is later than finished_at if the database was down.
    fingerprint = ExactTextField(max_length=FINGERPRINT_LENGTH, null=True)
    failed_at = models.DateTimeField(null=True)
    dead_lettered = models.BooleanField(null=True)
    # One public line per warning, such as a rejected runtime tag.
    warnings = models.TextField(db_default="")
    # Not on the job, whose row an operator's open transaction may have locked.
    progress_done = models.BigIntegerField(null=True)
    progress_total = models.BigIntegerField(null=True)

    # True once its job has been erased: its end then stores nothing of the handler's.
    is_erased = models.BooleanField(null=True)
    _error = models.TextField(db_column="error", null=True)
    _log = models.TextField(db_column="log", null=True)
    # Only on the last attempt before an edit: what it ran with, as did those since the edit before.
    _payload = models.TextField(db_column="payload", null=True)

    class Meta(Model.Meta):
        constraints = [
            models.UniqueConstraint(name="backwave_attempt_number", fields=["job", "number"])
        ]
        indexes = [
            # The history reads only these indexes, and not the rows with their error text.
            models.Index(
                name="backwave_attempt_failed",
                fields=["failed_at", "fingerprint", "job", "dead_lettered"],
                condition=Q(failed_at__isnull=False),
            ),
            models.Index(
                name="backwave_attempt_fingerprint",
                fields=["fingerprint", "failed_at", "job", "dead_lettered"],
                condition=Q(fingerprint__isnull=False),
            ),
            models.Index(
                name="backwave_attempt_release",
                fields=["release", "failed_at", "job"],
                condition=Q(failed_at__isnull=False, release__isnull=False),
            ),
        ]
