"""Schedules as their workers declare them, and their recent ticks."""

from django.db import models

from jobs.conf import MAX_NAME_LENGTH
from jobs.core.fields import DIGEST_LENGTH, MAX_CRON_LENGTH, MAX_QUEUE_LENGTH, MAX_WIRE_NAME_LENGTH
from jobs.models.base import ExactTextField, Model


class Schedule(Model):
    """It holds all that a tick enqueues, so a process that lacks the code can run it."""

    name = ExactTextField(max_length=MAX_NAME_LENGTH, unique=True)
    cron = ExactTextField(max_length=MAX_CRON_LENGTH)
    time_zone = ExactTextField(max_length=100)
    overlap = models.BooleanField()

    wire_name = ExactTextField(max_length=MAX_WIRE_NAME_LENGTH)
    queue = ExactTextField(max_length=MAX_QUEUE_LENGTH)
    delay = models.DurationField()
    max_attempts = models.IntegerField()
    # Pairs of a key, which is null for a label, and a value.
    tags = models.JSONField()
    unique_key = ExactTextField(max_length=DIGEST_LENGTH, null=True)
    unique_for = models.DurationField(null=True)
    # The fields of an Order.
    order = models.JSONField(null=True)
    _payload = models.TextField(db_column="payload")

    # The worker whose declaration this is. Empty until a worker has declared it.
    declared_by = ExactTextField(max_length=300, default="")
    # The first tick that has not been dealt with. NULL while no worker declares the schedule.
    next_tick = models.DateTimeField(null=True)
    removed_at = models.DateTimeField(null=True)
    paused_at = models.DateTimeField(null=True)
    last_job_id = models.BigIntegerField(null=True)

    class Meta(Model.Meta):
        permissions = [("manage_schedules", "Can pause, resume and run schedules")]


class Tick(Model):
    """One tick that enqueued a job, or a run of ticks that were all skipped or all missed."""

    schedule = models.ForeignKey(Schedule, models.CASCADE, related_name="ticks")
    outcome = ExactTextField(max_length=16)
    first_at = models.DateTimeField()
    last_at = models.DateTimeField()
    # NULL if there were too many to count.
    count = models.IntegerField(null=True)
    # The job that it enqueued, or the one that it was skipped for.
    job_id = models.BigIntegerField(null=True)
    by_hand = models.BooleanField()
