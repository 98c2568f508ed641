"""Failures: one row for each fingerprint. It outlives the jobs that failed that way."""

from django.db import models

from jobs.codec.fingerprints import MAX_LOCATION_LENGTH
from jobs.core.fields import (
    FINGERPRINT_LENGTH,
    MAX_ERROR_TYPE_LENGTH,
    MAX_RELEASE_LENGTH,
    MAX_WIRE_NAME_LENGTH,
)
from jobs.core.states import FailureStatus
from jobs.models.base import ExactTextField, Model


class FailureRecord(Model):
    """Workers only ever insert it, so that those that fail alike never wait for each other.

    Its times and its regression are read from the attempts, and stored only when those are pruned.
    """

    fingerprint = ExactTextField(max_length=FINGERPRINT_LENGTH, primary_key=True)
    wire_name = ExactTextField(max_length=MAX_WIRE_NAME_LENGTH)
    error_type = ExactTextField(max_length=MAX_ERROR_TYPE_LENGTH)
    location = ExactTextField(max_length=MAX_LOCATION_LENGTH, null=True)
    created_at = models.DateTimeField()
    # True if it was made for attempts that were stored without a fingerprint.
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


_ATTEMPTS = "backwave_attempt WHERE fingerprint = backwave_failure.fingerprint"
_REGRESSIONS = f"""{_ATTEMPTS}
    AND failed_at >= backwave_failure.resolved_at AND started_at >= backwave_failure.resolved_at"""


def _of_first(column: str, rows: str, order: str = "ASC") -> str:
    return f"(SELECT {column} FROM {rows} ORDER BY failed_at {order} LIMIT 1)"


def _end(name: str, aggregate: str, order: str) -> str:
    # An aggregate, because SQLite's min and max of two values are NULL if either is.
    attempt = _of_first("failed_at", _ATTEMPTS, order)
    times = f"SELECT saved_{name}_at AS time UNION ALL SELECT {attempt}"
    return f"coalesce((SELECT {aggregate}(time) FROM ({times}) AS times), created_at)"


def _release(name: str, rows: str) -> str:
    return f"""CASE WHEN saved_{name}_at IS NULL THEN {_of_first("release", rows)}
        ELSE saved_{name}_release END"""


SAVED = {
    "first_at": _end("first", "min", "ASC"),
    "last_at": _end("last", "max", "DESC"),
    "regressed_at": f"coalesce(saved_regressed_at, {_of_first('failed_at', _REGRESSIONS)})",
    "first_release": _release("first", _ATTEMPTS),
    "regressed_release": _release("regressed", _REGRESSIONS),
}
"""The current value of each ``saved_`` column, in SQL that costs one index lookup."""
