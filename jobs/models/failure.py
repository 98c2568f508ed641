"""Failures: one row for each fingerprint. It outlives the jobs that failed that way."""

from typing import Any

from django.db import models
from django.db.models import Case, F, OuterRef, Subquery, When
from django.db.models.functions import Coalesce, Greatest, Least

from jobs.fields import (
    FINGERPRINT_LENGTH,
    MAX_ERROR_TYPE_LENGTH,
    MAX_RELEASE_LENGTH,
    MAX_WIRE_NAME_LENGTH,
)
from jobs.fingerprints import MAX_LOCATION_LENGTH
from jobs.models.base import ExactTextField, Model
from jobs.models.job import Attempt
from jobs.states import FailureStatus


class FailureRecord(Model):
    """Workers only ever insert it, so that those that fail alike never wait for each other.

    Its times and its regression are read from the attempts, and stored only when those are pruned.
    """

    fingerprint = ExactTextField(max_length=FINGERPRINT_LENGTH, primary_key=True)
    wire_name = ExactTextField(max_length=MAX_WIRE_NAME_LENGTH)
    error_type = ExactTextField(max_length=MAX_ERROR_TYPE_LENGTH)
    location = ExactTextField(max_length=MAX_LOCATION_LENGTH, null=True)
    created_at = models.DateTimeField()
    # True if it was made for attempts that release 0.1.0 stored.
    backfilled = models.BooleanField(default=False)

    # What an operator last chose. It is never "regressed".
    status = ExactTextField(max_length=16, default=FailureStatus.OPEN.value)
    resolved_at = models.DateTimeField(null=True)

    saved_first_at = models.DateTimeField(null=True)
    saved_last_at = models.DateTimeField(null=True)
    saved_regressed_at = models.DateTimeField(null=True)
    saved_first_release = ExactTextField(max_length=MAX_RELEASE_LENGTH, null=True)
    saved_regressed_release = ExactTextField(max_length=MAX_RELEASE_LENGTH, null=True)

    class Meta(Model.Meta):
        db_table = "backwave_failure"
        permissions = [("resolve_failure", "Can resolve, mute and reopen failures")]
        indexes = [models.Index(name="backwave_failure_new", fields=["wire_name", "created_at"])]


SAVED = ("first_at", "last_at", "regressed_at", "first_release", "regressed_release")


def with_times(records: models.QuerySet[FailureRecord]) -> models.QuerySet[Any]:
    """Annotate each of ``SAVED``, at the cost of one index lookup."""
    attempts = Attempt.objects.filter(fingerprint=OuterRef("fingerprint")).values("failed_at")
    resolved_at = OuterRef("resolved_at")
    regressions = attempts.filter(failed_at__gte=resolved_at, started_at__gte=resolved_at)
    first, last = (Subquery(attempts.order_by(order)[:1]) for order in ("failed_at", "-failed_at"))

    def release_of_first(rows: models.QuerySet[Any], name: str) -> Case:
        unsaved = models.Q(**{f"saved_{name}_at": None})
        stored = Subquery(rows.order_by("failed_at").values("release")[:1])
        return Case(When(unsaved, stored), default=f"saved_{name}_release")

    return records.annotate(
        first_release=release_of_first(attempts, "first"),
        regressed_release=release_of_first(regressions, "regressed"),
        # With Coalesce, because SQLite's min and max are NULL if either side is.
        first_at=Coalesce(Least("saved_first_at", first), "saved_first_at", first, "created_at"),
        last_at=Coalesce(Greatest("saved_last_at", last), "saved_last_at", last, "created_at"),
        regressed_at=Coalesce(
            F("saved_regressed_at"), Subquery(regressions.order_by("failed_at")[:1])
        ),
    )
