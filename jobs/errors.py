"""The exceptions that callers raise or catch."""

from datetime import UTC, datetime, timedelta

MAX_DELAY = timedelta(days=365 * 1000)


class InvalidTag(ValueError):
    """A key or value is empty, too long, or holds a character that cannot be stored."""


class InvalidPayload(TypeError, ValueError):
    """Arguments or output cannot be stored, or are past a limit.

    It is both of the errors that ``json.dumps`` raises. Its message never holds the data.
    """


class UndecryptableData(Exception):
    """None of the configured keys opens a stored value."""


class Permanent(Exception):
    """Raised by a handler to dead-letter its job at once."""


class Snooze(BaseException):
    """Raised by a handler to run its job again later, at no cost to its budget.

    ``delay`` is a timedelta, a number of seconds, or an aware datetime to wait for.
    ``except Exception`` does not catch it.
    """

    def __init__(self, delay: timedelta | float | datetime) -> None:
        if isinstance(delay, datetime):
            if delay.utcoffset() is None:
                raise ValueError("Snooze was given a time with no zone; pass an aware datetime.")
            delay = delay - datetime.now(UTC)
        seconds = delay.total_seconds() if isinstance(delay, timedelta) else delay
        if isinstance(seconds, bool) or not isinstance(seconds, int | float):
            raise TypeError(
                "Snooze takes a timedelta, a number of seconds or an aware datetime, "
                f"not {type(delay).__name__}."
            )
        if not seconds <= MAX_DELAY.total_seconds():
            raise ValueError("A snooze must be a finite time of at most 1,000 years.")
        self.delay = timedelta(seconds=max(seconds, 0))
        super().__init__(self.delay)


class QueryTimeout(Exception):
    """A read ran past its time limit."""


class Cancelled(BaseException):
    """Raised in a handler to end its job as cancelled. ``except Exception`` does not catch it."""


def members(error: BaseException) -> list[BaseException]:
    """What was really raised. A task group wraps that, and so does tenacity when it gives up."""
    read = BaseException.__getattribute__
    if issubclass(type(error), BaseExceptionGroup):
        return [found for each in read(error, "exceptions") for found in members(each)]
    names = [(cls.__module__, cls.__name__) for cls in type(error).__mro__]
    if ("tenacity", "RetryError") in names and read(error, "__cause__") is not None:
        return members(read(error, "__cause__"))
    return [error]


def failures_in(error: BaseException) -> list[BaseException]:
    """The members that fail an attempt. They outweigh a cancel or a snooze beside them."""
    return [each for each in members(error) if not issubclass(type(each), Cancelled | Snooze)]


def is_cancellation(error: BaseException) -> bool:
    return not failures_in(error) and any(isinstance(each, Cancelled) for each in members(error))


def snooze_delay(error: BaseException) -> timedelta | None:
    """``None`` unless it holds nothing but snoozes. Of several, the longest counts."""
    delays = [each.delay for each in members(error) if issubclass(type(each), Snooze)]  # type: ignore[attr-defined]
    return max(delays) if len(delays) == len(members(error)) else None
