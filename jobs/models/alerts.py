"""Saved views, alerts with their state, and the messages that they send."""

from datetime import datetime

from django.db import models
from django.db.models import Q

from jobs.conf import MAX_NAME_LENGTH
from jobs.core.tags import MAX_KEY_LENGTH, MAX_VALUE_LENGTH
from jobs.models.base import ExactTextField, Model


class NamedFilter(Model):
    name = ExactTextField(max_length=MAX_NAME_LENGTH, unique=True)
    # A query string, in which relative times stay relative.
    filter = models.TextField()
    saved_by = ExactTextField(max_length=300)
    saved_at = models.DateTimeField()

    class Meta(Model.Meta):
        abstract = True


class SavedView(NamedFilter):
    page = ExactTextField(max_length=32)


class Alert(NamedFilter):
    measure = ExactTextField(max_length=16)
    # A count, a fraction or seconds.
    above = models.FloatField()
    window = models.DurationField()
    per = ExactTextField(max_length=MAX_KEY_LENGTH, null=True)
    min_jobs = models.IntegerField()
    channel = ExactTextField(max_length=MAX_NAME_LENGTH, null=True)
    silenced_until = models.DateTimeField(null=True)

    # Every write raises it, and a check counts only if it has not changed meanwhile.
    version = models.BigIntegerField(default=0)
    checked_at = models.DateTimeField(null=True)
    # Why it cannot fire, as of the latest check. Public.
    problem = models.TextField(default="")
    # Where the latest check's window began. Before a rule's first check: where that must begin.
    window_since = models.DateTimeField(null=True)
    # While it fires: the id under which its channel knows that.
    incident = ExactTextField(max_length=64, null=True)

    class Meta(Model.Meta):
        permissions = [("manage_alerts", "Can save and delete views and alerts")]

    @property
    def covered_until(self) -> datetime:
        return self.checked_at or self.window_since or self.saved_at


class AlertState(Model):
    """A value that fires, or whose all-clear is held back by a silence."""

    alert = models.ForeignKey(Alert, models.CASCADE, related_name="states", db_index=False)
    # Empty for an alert without a key.
    value = ExactTextField(max_length=MAX_VALUE_LENGTH)
    is_firing = models.BooleanField()
    # Whether the latest message about it said that it fires.
    is_announced = models.BooleanField()
    since = models.DateTimeField()
    figure = models.FloatField()
    # Since when it has not been above the threshold, although it still fires.
    below_since = models.DateTimeField(null=True)
    # For new failures: those that messages have named.
    fingerprints = models.JSONField(default=list)

    class Meta(Model.Meta):
        constraints = [
            models.UniqueConstraint(name="backwave_alertstate_once", fields=["alert", "value"])
        ]


class AlertMessage(Model):
    """It is stored with the change of state, and outlives its alert."""

    alert = ExactTextField(max_length=MAX_NAME_LENGTH)
    created_at = models.DateTimeField()
    # In the form of alerts.content. The text is made from it, so that tags can be erased.
    content = models.JSONField()
    channel = ExactTextField(max_length=MAX_NAME_LENGTH, null=True)
    # NULL once it is sent or discarded, and without a channel.
    next_try_at = models.DateTimeField(null=True)
    sent_at = models.DateTimeField(null=True)
    failures = models.IntegerField(default=0)
    # Only the class: a message could quote the channel's address.
    error_type = ExactTextField(max_length=300, null=True)
    # By the id of each recipient that has been tried: the latest error's class, or empty once sent.
    tries = models.JSONField(null=True)

    class Meta(Model.Meta):
        indexes = [
            models.Index(
                name="backwave_alertmessage_unsent",
                fields=["id"],
                condition=Q(next_try_at__isnull=False),
            )
        ]


class AlertChecker(Model):
    """The one row names the worker that checks and sends alerts, for as long as that lives."""

    worker = ExactTextField(max_length=300)
    # When it last got through every alert.
    checked_at = models.DateTimeField(null=True)
