"""Failures: one row for each fingerprint. It outlives the jobs that failed that way."""

from typing import Any

from django.db import models
from django.db.models import Case, When
from django.db.models.expressions import RawSQL
from django.db.models.functions import Coalesce, Greatest, Least

from jobs.fields import (
    FINGERPRINT_LENGTH,
    MAX_ERROR_TYPE_LENGTH,
    MAX_RELEASE_LENGTH,
    MAX_WIRE_NAME_LENGTH,
)
from jobs.fingerprints import MAX_LOCATION_LENGTH
from jobs.models.base import ExactTextField, Model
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


# These two are in SQL because compiling an ORM subquery takes longer than running it.
_ATTEMPTS = "backwave_attempt WHERE fingerprint = backwave_failure.fingerprint"
_REGRESSIONS = f"""{_ATTEMPTS}
    AND failed_at >= backwave_failure.resolved_at AND started_at >= backwave_failure.resolved_at"""


def with_times(records: models.QuerySet[FailureRecord]) -> models.QuerySet[Any]:
    """Annotate each of ``SAVED``, at the cost of one index lookup."""

    def of_first(column: str, rows: str, order: str = "ASC") -> RawSQL:
        statement = f"SELECT {column} FROM {rows} ORDER BY failed_at {order} LIMIT 1"
        is_time = column == "failed_at"
        return RawSQL(statement, [], models.DateTimeField() if is_time else ExactTextField())

    def release(rows: str, name: str) -> Case:
        unsaved = models.Q(**{f"saved_{name}_at": None})
        return Case(When(unsaved, of_first("release", rows)), default=f"saved_{name}_release")

    first, last = of_first("failed_at", _ATTEMPTS), of_first("failed_at", _ATTEMPTS, "DESC")
    return records.annotate(
        first_release=release(_ATTEMPTS, "first"),
        regressed_release=release(_REGRESSIONS, "regressed"),
        # With Coalesce, because SQLite's min and max are NULL if either side is.
        first_at=Coalesce(Least("saved_first_at", first), "saved_first_at", first, "created_at"),
        last_at=Coalesce(Greatest("saved_last_at", last), "saved_last_at", last, "created_at"),
        regressed_at=Coalesce("saved_regressed_at", of_first("failed_at", _REGRESSIONS)),
    )
