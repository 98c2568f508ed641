"""Checking the options of job types and tasks."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

from django.conf import settings

from jobs import db
from jobs.core.fields import MAX_QUEUE_LENGTH
from jobs.core.query import check_aware
from jobs.core.tags import checked_text
from jobs.core.times import time_limits
from jobs.errors import MAX_DELAY

MAX_ATTEMPTS = 1_000_000


def checked_queue(queue: object) -> str:
    name = checked_text(queue, "A queue's name", MAX_QUEUE_LENGTH, ValueError)
    if "," in name or name != name.strip():
        raise ValueError(
            f"No worker could name the queue {name!r} in --queues: "
            "leave out commas, and spaces at either end."
        )
    return name


def checked_run_after(run_after: datetime | timedelta) -> datetime | timedelta:
    if isinstance(run_after, timedelta):
        if abs(run_after) > MAX_DELAY:
            raise ValueError("run_after is more than 1,000 years away.")
    elif isinstance(run_after, datetime):
        check_aware(run_after, "run_after")
        zone = db.time_zone() if settings.configured else UTC
        first, last = time_limits(zone)
        if not first <= run_after <= last:
            raise ValueError(
                f"run_after must be from {first.isoformat()} to {last.isoformat()}, "
                f"not {run_after.isoformat()}."
            )
        # PostgreSQL refuses an offset of 16 hours or more.
        return run_after.astimezone(UTC)
    else:
        raise TypeError(
            f"run_after must be an aware datetime or a timedelta, not {type(run_after).__name__}."
        )
    return run_after


def checked_max_attempts(max_attempts: object, name: str = "max_attempts") -> int:
    if type(max_attempts) is not int or not 1 <= max_attempts <= MAX_ATTEMPTS:
        raise ValueError(f"{name} must be a whole number from 1 to {MAX_ATTEMPTS:,}.")
    return max_attempts


def checked_timeout(timeout: timedelta | float | None) -> timedelta | None:
    if isinstance(timeout, int | float) and not isinstance(timeout, bool):
        # NaN, and more seconds than a timedelta holds, are refused below.
        with suppress(OverflowError, ValueError):
            timeout = timedelta(seconds=timeout)
    if timeout is None or (isinstance(timeout, timedelta) and timeout > timedelta(0)):
        return timeout
    raise ValueError("timeout must be a timedelta or a finite number of seconds, above zero.")
