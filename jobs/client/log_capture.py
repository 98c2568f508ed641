"""Copying the ``logging`` records that a handler emits into its attempt's log.

A handler on the root logger would change what the host's own set-up does: ``basicConfig`` and
``lastResort`` would stop working, ``dictConfig`` would remove it, and it would miss loggers that do
not propagate. So this wraps ``Logger.filter``, which sees each record that a logger's level allows.
The wrapper has returned before the host's handlers run, so they see the same record and stack.
"""

import logging
import time
from contextlib import suppress
from functools import cache
from typing import Any

from jobs.client.context import JobContext, current_job
from jobs.conf import config
from jobs.tracebacks import describe_exception

# Queries hold other people's data. Our own warnings are already on the attempt, as is the outcome
# that Celery logs.
_LEFT_OUT = ("django.db.backends.", "jobs.context.", "jobs.celery.", "celery.app.trace.")


def start(context: JobContext) -> None:
    """Unless ``CAPTURE_LOGS`` is off, copy the records emitted while this is the current job."""
    if config().capture_logs != "off":
        _install()
        context._captures_log = True


@cache
def _install() -> None:
    usual = logging.Logger.filter
    if usual.__module__ == __name__:  # Threads may get here together.
        return

    def filter_and_capture(self: logging.Filterer, record: logging.LogRecord) -> Any:
        verdict: Any = usual(self, record)
        if verdict and (context := current_job()) and context._captures_log:
            # From Python 3.12 on, a filter may return another record.
            record = verdict if isinstance(verdict, logging.LogRecord) else record
            with suppress(Exception):
                if not f"{record.name}.".startswith(_LEFT_OUT):
                    context._add_log(_format(record))
        return verdict

    logging.Logger.filter = filter_and_capture  # type: ignore[method-assign]


def _format(record: logging.LogRecord) -> bytes:
    """Not a ``Formatter``, which leaves its own text on the record for the next one to reuse."""
    try:
        message = record.getMessage()
    except Exception as error:
        message = f"{record.msg!r} could not be formatted ({type(error).__name__})"
    clock = time.strftime("%H:%M:%S", time.gmtime(record.created))
    text = f"{clock}.{int(record.msecs):03}Z {record.levelname} {record.name}: {message}\n"
    if record.exc_info and record.exc_info[1] is not None:
        text += describe_exception(record.exc_info[1])[1]
    if record.stack_info:
        text += f"{record.stack_info}\n"
    return text.replace("\0", "\\x00").encode(errors="backslashreplace")
