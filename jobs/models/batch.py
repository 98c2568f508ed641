"""Batches. One has no counter of its members, so those that end at once share no row."""

from django.db import models
from django.db.models import Q

from jobs.core.fields import MAX_BATCH_NAME_LENGTH
from jobs.core.states import BatchState
from jobs.models.base import ExactTextField, Model


class StoredBatch(Model):
    name = ExactTextField(max_length=MAX_BATCH_NAME_LENGTH)
    # The batch around it, and the outermost, whose row is the lock for all that are inside.
    parent_id = models.BigIntegerField(null=True)
    root_id = models.BigIntegerField(null=True)
    depth = models.IntegerField()
    # Which of the parent's callbacks started it, or led to the job that did.
    callback = ExactTextField(max_length=16, null=True)
    # Pairs of a key and a value, for members that are yet to come.
    tags = models.JSONField()
    # True if it has neither a job nor a callback.
    is_empty = models.BooleanField()
    enqueued_at = models.DateTimeField()

    # What store.settling last found. Only a running batch changes without an operator.
    state = ExactTextField(max_length=16)
    finished_at = models.DateTimeField(null=True)
    is_cancelled = models.BooleanField(default=False)
    # The cancel's audit entry, until every unfinished member has been told.
    cancel_id = models.BigIntegerField(null=True)
    # How many members were pruned or erased, by the state that they count as.
    gone = models.JSONField(default=dict)
    # True if one of those rules out on_success.
    is_spoilt = models.BooleanField(default=False)

    # By its name, each callback's options, and its job_id once it has been enqueued.
    callbacks = models.JSONField()
    # The payload of each, while it waits.
    _on_success = models.TextField(db_column="on_success", null=True)
    _on_finish = models.TextField(db_column="on_finish", null=True)

    class Meta(Model.Meta):
        db_table = "backwave_batch"
        indexes = [
            models.Index(name="backwave_batch_state", fields=["state", "id"]),
            models.Index(
                name="backwave_batch_inner",
                fields=["parent_id", "state", "id"],
                condition=Q(parent_id__isnull=False),
            ),
            models.Index(
                name="backwave_batch_cancelling",
                fields=["id"],
                condition=Q(cancel_id__isnull=False),
            ),
            models.Index(
                name="backwave_batch_empty",
                fields=["finished_at"],
                condition=Q(is_empty=True) & ~Q(state=BatchState.RUNNING.value),
            ),
        ]
