"""The exceptions that callers raise or catch."""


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


class QueryTimeout(Exception):
    """A read ran past its time limit."""


class Cancelled(BaseException):
    """Raised in a handler to end its job as cancelled. ``except Exception`` does not catch it."""


def is_cancellation(error: BaseException) -> bool:
    """A task group wraps what its tasks raise."""
    if isinstance(error, BaseExceptionGroup):
        return all(map(is_cancellation, error.exceptions))
    return isinstance(error, Cancelled)
