"""Describing any exception, however odd its class."""

import traceback
from contextlib import suppress
from types import TracebackType


def describe_exception(error: BaseException) -> tuple[str, str]:
    """Its message and its traceback."""
    with suppress(Exception):
        report = traceback.TracebackException.from_exception(error)
        # str(report) is the exception's message, or a placeholder if its __str__ raises.
        message, text = str(report), "".join(report.format())
        if error:  # Python 3.11 leaves the frames of a falsy exception out.
            return message, text
    message = "<exception str() failed>"
    with suppress(Exception):
        message = str(error)
    frames = "".join(traceback.format_tb(traceback_of(error)))
    return (
        message,
        f"Traceback (most recent call last):\n{frames}{type(error).__name__}: {message}\n",
    )


def traceback_of(error: BaseException) -> TracebackType | None:
    """Read past the class, which may have replaced attribute access."""
    found: TracebackType | None = BaseException.__getattribute__(error, "__traceback__")
    return found


def original_exception(error: BaseException) -> BaseException:
    """Look through the error that ``contextlib`` raises on the way out for a frozen exception.

    It assigns to ``__traceback__``, which a frozen dataclass refuses.
    """
    while isinstance(error, AttributeError) and error.__context__ is not None:
        frames = [frame for frame, _ in traceback.walk_tb(traceback_of(error))][-2:]
        names = [(frame.f_globals.get("__name__"), frame.f_code.co_name) for frame in frames]
        if len(names) < 2 or names[0][0] != "contextlib" or names[1][1] != "__setattr__":
            break
        error = error.__context__
    return error
