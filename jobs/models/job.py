"""Jobs, their attempts and their tags."""

from django.db import models
from django.db.models import F, Q, Value
from django.db.models.functions import Coalesce

from jobs.core.fields import (
    DIGEST_LENGTH,
    FINGERPRINT_LENGTH,
    MAX_ERROR_TYPE_LENGTH,
    MAX_LIMIT_KEY_LENGTH,
    MAX_QUEUE_LENGTH,
    MAX_RELEASE_LENGTH,
    MAX_WIRE_NAME_LENGTH,
)
from jobs.core.order import LEVEL_LENGTH, MAX_FAIR_KEY_LENGTH, USUAL
from jobs.core.states import HOLDS, NOT_HOLDS, Engine, JobState, Wait
from jobs.core.tags import MAX_KEY_LENGTH, MAX_VALUE_LENGTH
from jobs.models.base import DueTimeField, ExactTextField, Model

IS_SCHEDULED = Q(state=JobState.SCHEDULED.value)
IS_HELD = IS_SCHEDULED & Q(waits_for__in=HOLDS)
IS_NOT_HELD = IS_SCHEDULED & Q(waits_for__in=NOT_HOLDS)
CAN_START = IS_SCHEDULED & Q(engine=Engine.BACKWAVE.value, waits_for=Wait.WORKER.value)
IS_IN_LINE = IS_SCHEDULED & Q(waits_for__in=[Wait.WORKER.value, Wait.LIMIT.value])
WAITING_SINCE = Coalesce("freed_at", "due_at", output_field=DueTimeField())
"""Since when a job that is not held has waited for a worker."""


class Job(Model):
    job_column = "id"

    wire_name = ExactTextField(max_length=MAX_WIRE_NAME_LENGTH)
    queue = ExactTextField(max_length=MAX_QUEUE_LENGTH)
    engine = ExactTextField(max_length=16, db_default=Engine.BACKWAVE.value)
    state = ExactTextField(max_length=16, db_default=JobState.SCHEDULED.value)
    error_type = ExactTextField(max_length=MAX_ERROR_TYPE_LENGTH, null=True)
    fingerprint = ExactTextField(max_length=FINGERPRINT_LENGTH, null=True)

    enqueued_at = models.DateTimeField()
    due_at = DueTimeField()
    finished_at = models.DateTimeField(null=True)

    # Copied from the attempts, which are too many to filter on. The first three are NULL together.
    run_ms = models.BigIntegerField(null=True)
    wait_ms = models.BigIntegerField(null=True)
    worker_ms = models.BigIntegerField(null=True)
    release = ExactTextField(max_length=MAX_RELEASE_LENGTH, null=True)

    # The number of the latest attempt.
    attempts = models.IntegerField(db_default=0)
    max_attempts = models.IntegerField()
    # How many more failures the job may have. A requeue sets it back to max_attempts.
    budget = models.IntegerField()
    # True while a scheduled job waits to try again after a failed or lost attempt.
    retrying = models.BooleanField(db_default=False)

    lease_expires_at = models.DateTimeField(null=True)
    cancel_requested = models.BooleanField(db_default=False)
    # True after a timeout or a lost attempt: later attempts get an executor to themselves.
    isolate = models.BooleanField(null=True)
    # How many attempts were lost with their whole worker. NULL stands for none.
    worker_losses = models.IntegerField(null=True)
    # True after the second such loss: the next attempt is its worker's only job.
    run_alone = models.BooleanField(db_default=False)
    # Until this time, an unknown wire name or an undecryptable payload does not reduce budget.
    grace_until = models.DateTimeField(null=True)
    # The job that was running when this one was enqueued. No key, so either can be pruned.
    parent_id = models.BigIntegerField(null=True)
    # Its innermost batch, and which of that one's callbacks it is or follows up.
    batch_id = models.BigIntegerField(null=True)
    callback = ExactTextField(max_length=16, null=True)

    # No row has NULL in the next three. SQLite would copy the table to add such a constraint,
    # and Django would for a default that is not a Value.
    waits_for = ExactTextField(max_length=16, null=True, db_default=Value(Wait.TIME.value))
    priority = models.IntegerField(null=True, db_default=Value(0))
    # The priority and the fair key as one value, so that one index range has a turn's jobs.
    lane = ExactTextField(
        max_length=LEVEL_LENGTH + MAX_FAIR_KEY_LENGTH, null=True, db_default=Value(USUAL.lane)
    )
    fair_key = ExactTextField(max_length=MAX_FAIR_KEY_LENGTH, null=True)
    # While it waits for a pause: which one, as in "queue:mail".
    paused_by = ExactTextField(max_length=300, null=True)
    # If it was held since it became due: when that ended.
    freed_at = models.DateTimeField(null=True)
    deadline = DueTimeField(null=True)
    # In seconds, in place of its type's.
    timeout = models.FloatField(null=True)
    # If True, unique_key is its debounce key.
    is_debounced = models.BooleanField(null=True)
    # True if its latest attempt was claimed before a slot was free.
    is_ahead = models.BooleanField(null=True)
    # How often it went back unstarted, which lowers attempts. The two are the fencing token.
    returns = models.IntegerField(null=True)

    # For a type with a Limit: which of its keys the job waits for, or counts against as it runs.
    limit_key = ExactTextField(max_length=MAX_LIMIT_KEY_LENGTH, null=True)
    # Only in rows that store.backfill has yet to convert: a held job's due time.
    held_since = DueTimeField(null=True)
    # The digest of a UniqueKey, which a requeue must take again.
    unique_key = ExactTextField(max_length=DIGEST_LENGTH, null=True)
    # The tick of the schedule that enqueued it.
    tick = models.DateTimeField(null=True)

    _payload = models.TextField(db_column="payload")
    _output = models.TextField(db_column="output", null=True)

    class Meta(Model.Meta):
        default_permissions = ("view",)
        permissions = [
            ("view_sensitive_data", "Can view payloads, output and error text"),
            ("view_errors", "Can view error text and logs"),
            ("requeue_job", "Can requeue jobs and run them now"),
            ("cancel_job", "Can cancel jobs"),
            ("pause_queue", "Can pause and resume queues"),
            ("view_audit", "Can view the audit log"),
            ("edit_job", "Can requeue a dead letter with other arguments"),
            ("erase_job", "Can erase jobs"),
        ]
        indexes = [
            # What a claim reads, for a worker that names its queues and for one that serves all.
            models.Index(
                name="backwave_job_queue_lane",
                fields=["queue", "lane", "due_at", "id"],
                condition=CAN_START,
            ),
            models.Index(
                name="backwave_job_lane", fields=["lane", "due_at", "id"], condition=CAN_START
            ),
            models.Index(
                *(F("engine"), F("queue"), F("waits_for"), Coalesce("freed_at", "due_at")),
                name="backwave_job_due",
                condition=IS_SCHEDULED,
            ),
            models.Index(
                name="backwave_job_oldest_due",
                fields=["engine", "waits_for", "due_at", "id"],
                condition=IS_SCHEDULED,
            ),
            models.Index(
                name="backwave_job_paused",
                fields=["paused_by", "due_at", "id"],
                condition=IS_SCHEDULED & Q(waits_for=Wait.PAUSE.value),
            ),
            models.Index(
                name="backwave_job_expires",
                fields=["deadline"],
                condition=IS_SCHEDULED & Q(deadline__isnull=False),
            ),
            models.Index(
                name="backwave_job_debounced",
                fields=["unique_key", "id"],
                condition=Q(is_debounced__isnull=False, finished_at__isnull=True),
            ),
            models.Index(
                name="backwave_job_line",
                fields=["limit_key", "queue", "lane", "due_at", "id"],
                condition=IS_IN_LINE & Q(limit_key__isnull=False),
            ),
            models.Index(name="backwave_job_state", fields=["state", "id"]),
            models.Index(name="backwave_job_queue", fields=["queue", "id"]),
            models.Index(name="backwave_job_wire_name", fields=["wire_name", "id"]),
            models.Index(
                name="backwave_job_error_type",
                fields=["error_type", "id"],
                condition=Q(error_type__isnull=False),
            ),
            models.Index(
                name="backwave_job_fingerprint",
                fields=["fingerprint", "id"],
                condition=Q(fingerprint__isnull=False),
            ),
            models.Index(name="backwave_job_enqueued", fields=["enqueued_at", "id"]),
            models.Index(
                name="backwave_job_finished",
                fields=["finished_at", "id"],
                condition=Q(finished_at__isnull=False),
            ),
            models.Index(
                name="backwave_job_parent",
                fields=["parent_id", "id"],
                condition=Q(parent_id__isnull=False),
            ),
            models.Index(
                name="backwave_job_batch",
                fields=["batch_id", "state", "id"],
                condition=Q(batch_id__isnull=False),
            ),
            models.Index(
                name="backwave_job_limited",
                fields=["limit_key", "state", "due_at", "id"],
                condition=Q(
                    limit_key__isnull=False, held_since__isnull=True, finished_at__isnull=True
                ),
            ),
            models.Index(
                name="backwave_job_held",
                fields=["limit_key", "held_since", "id"],
                condition=Q(state=JobState.SCHEDULED.value, held_since__isnull=False),
            ),
        ]


class Tag(Model):
    """One row per job and tag.

    A shared dictionary of tags, or a counter row, would make two open transactions wait on each
    other, and would leave orphans after pruning.
    """

    job_column = "job_id"

    job = models.ForeignKey(Job, models.CASCADE, related_name="tags")
    key = ExactTextField(max_length=MAX_KEY_LENGTH, null=True)
    value = ExactTextField(max_length=MAX_VALUE_LENGTH)

    class Meta(Model.Meta):
        # Two partial constraints, because SQLite has no NULLS NOT DISTINCT. They are also the
        # indexes that filters use.
        constraints = [
            models.UniqueConstraint(
                name="backwave_tag_keyed",
                fields=["key", "value", "job"],
                condition=Q(key__isnull=False),
            ),
            models.UniqueConstraint(
                name="backwave_tag_label", fields=["value", "job"], condition=Q(key__isnull=True)
            ),
            models.CheckConstraint(name="backwave_tag_key_not_empty", condition=~Q(key="")),
            models.CheckConstraint(name="backwave_tag_value_not_empty", condition=~Q(value="")),
        ]


class Backfill(Model):
    """A job that was stored without fingerprints or timings. Only a migration adds rows."""

    job_column = "job_id"

    job_id = models.BigIntegerField(primary_key=True)


class PrunedUntil(Model):
    """Jobs that finished in this state may be missing up to this time, and none after it."""

    state = ExactTextField(max_length=16, primary_key=True)
    time = models.DateTimeField()
