"""The keys of unique jobs and of limits. Each row is also the lock for its key."""

from django.db import models
from django.db.models import Q

from jobs.core.fields import DIGEST_LENGTH, MAX_LIMIT_KEY_LENGTH
from jobs.models.base import ExactTextField, Model


class UniqueKey(Model):
    """The latest job of one type and key. It outlives that job until ``taken_until``."""

    digest = ExactTextField(max_length=DIGEST_LENGTH, primary_key=True)
    # All three are NULL only inside the transaction that adds the row.
    job_id = models.BigIntegerField(null=True)
    enqueued_at = models.DateTimeField(null=True)
    taken_until = models.DateTimeField(null=True)
    is_pruned = models.BooleanField(db_default=False)

    class Meta(Model.Meta):
        indexes = [
            models.Index(
                name="backwave_unique_pruned", fields=["taken_until"], condition=Q(is_pruned=True)
            )
        ]


class LimitKey(Model):
    """One key of a limit. It has no count of running jobs, which could drift from their rows."""

    key = ExactTextField(max_length=MAX_LIMIT_KEY_LENGTH, primary_key=True)
    # For a dashboard that lacks the code.
    description = models.TextField()
    # JSON: limits.Starts.
    starts = models.TextField(db_default="[]")
    # After this, none of the starts counts.
    expires_at = models.DateTimeField(null=True)
    # The lane of the latest job to start that had a fair key. The next lane has its turn.
    turn = ExactTextField(max_length=300, null=True)


class KeySecret(Model):
    """The one secret under which both kinds of key are stored."""

    id = models.IntegerField(primary_key=True)
    _value = models.TextField(db_column="value")
