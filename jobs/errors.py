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


class Snooze(Exception):
    """Raised by a handler to run its job again later, at no cost to its budget.

    ``delay`` is a timedelta, a number of seconds, or an aware datetime to wait for.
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


def is_cancellation(error: BaseException) -> bool:
    """A task group wraps what its tasks raise."""
    if isinstance(error, BaseExceptionGroup):
        return all(map(is_cancellation, error.exceptions))
    return isinstance(error, Cancelled)


def snooze_delay(error: BaseException) -> timedelta | None:
    """``None`` unless it is a snooze. A task group of nothing but snoozes gives the longest."""
    if isinstance(error, BaseExceptionGroup):
        delays = [delay for each in error.exceptions if (delay := snooze_delay(each)) is not None]
        return max(delays) if len(delays) == len(error.exceptions) else None
    return error.delay if isinstance(error, Snooze) else None


def is_failure(error: BaseException) -> bool:
    """Whether raising this fails an attempt."""
    return not is_cancellation(error) and snooze_delay(error) is None
