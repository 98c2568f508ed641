"""Checking the options of job types and tasks."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

from django.conf import settings
from django.utils import timezone

from jobs import db
from jobs.core.fields import MAX_QUEUE_LENGTH
from jobs.core.order import MAX_FAIR_KEY_LENGTH, MAX_PRIORITY, Order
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


def checked_time(time: datetime | timedelta, name: str = "run_after") -> datetime | timedelta:
    if isinstance(time, timedelta):
        if abs(time) > MAX_DELAY:
            raise ValueError(f"{name} is more than 1,000 years away.")
        return time
    if not isinstance(time, datetime):
        raise TypeError(
            f"{name} must be an aware datetime or a timedelta, not {type(time).__name__}."
        )
    check_aware(time, name)
    first, last = time_limits(db.time_zone() if settings.configured else UTC)
    if not first <= time <= last:
        raise ValueError(
            f"{name} must be from {first.isoformat()} to {last.isoformat()}, "
            f"not {time.isoformat()}."
        )
    # PostgreSQL refuses an offset of 16 hours or more.
    return time.astimezone(UTC)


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


def checked_priority(priority: object) -> int:
    if isinstance(priority, bool) or not isinstance(priority, int) or abs(priority) > MAX_PRIORITY:
        raise ValueError(f"priority must be a whole number from -{MAX_PRIORITY} to {MAX_PRIORITY}.")
    return int(priority)


def checked_fair_key(key: object, error: type[ValueError] = ValueError) -> str:
    """An integer is the same key as its digits, and an enum's member as its value."""
    if isinstance(key, bool) or not isinstance(key, str | int):
        raise TypeError(f"A fair key is a string or an integer, not {type(key).__name__}.")
    text = str.__str__(key) if isinstance(key, str) else f"{key:d}"
    return checked_text(text, "A fair key", MAX_FAIR_KEY_LENGTH, error)


def checked_expires(expires: datetime | timedelta) -> datetime | timedelta:
    checked = checked_time(expires, "expires")
    if isinstance(checked, timedelta) and checked <= timedelta(0):
        raise ValueError("expires must be above zero: it counts from the job's due time.")
    return checked


def changed_order(
    order: Order,
    priority: int | None = None,
    fair_key: str | int | None = None,
    expires: datetime | timedelta | None = None,
    timeout: timedelta | float | None = None,
) -> Order:
    """With those that are given. If none is, the same object."""
    if priority is not None and checked_priority(priority) != order.priority:
        order = order._replace(priority=int(priority))
    if fair_key is not None:
        order = order._replace(fair_key=checked_fair_key(fair_key))
    if expires is not None:
        order = order._replace(expires=checked_expires(expires))
    return order if timeout is None else order._replace(timeout=checked_timeout(timeout))


def check_deadline(expires: datetime | timedelta | None, run_after: datetime | timedelta) -> None:
    due_at = timezone.now() + run_after if isinstance(run_after, timedelta) else run_after
    if isinstance(expires, datetime) and expires <= due_at:
        raise ValueError("expires is not after the job's due time, so the job could never start.")
    if isinstance(expires, timedelta) and expires > time_limits(UTC)[1] - due_at:
        raise ValueError("expires lies past the year 9999.")


def checked_retry_on(given: object) -> tuple[type[BaseException], ...] | None:
    classes = tuple(given) if isinstance(given, list | tuple) else (given,)
    if given is None:
        return None
    if not all(isinstance(each, type) and issubclass(each, BaseException) for each in classes):
        raise TypeError(
            "retry_on takes exception classes, such as (ConnectionError, TimeoutError)."
        )
    return classes
