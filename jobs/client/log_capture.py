"""Copying the ``logging`` records that a handler emits into its attempt's log.

Our logging handler is the last that a record reaches, so it sees what the host's filters have
masked. A record factory puts it in place as each of a job's records is made. That covers loggers
that do not propagate, and a host that configures logging while jobs run.
"""

import logging
import re
import time
from contextlib import suppress
from copy import copy
from functools import cache
from typing import Any

from jobs.client.context import JobContext
from jobs.client.current import current_job
from jobs.codec.tracebacks import describe_exception
from jobs.conf import config

# Queries hold other people's data. Our own warnings are already on the attempt, as is the outcome
# that Celery logs.
_LEFT_OUT = ("django.db.backends.", "jobs.context.", "jobs.celery.", "celery.app.trace.")
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


def start(context: JobContext) -> None:
    """Unless ``CAPTURE_LOGS`` is off, copy the records emitted while this is the current job."""
    if config().capture_logs != "off":
        _install_factory()
        context._captures_log = True


class _Capture(logging.Handler):
    def handle(self, record: logging.LogRecord) -> bool:
        """Not ``emit``, whose lock would make every job wait for one that cannot send its log."""
        others = [h for logger in _route(record) for h in logger.handlers if h is not self]
        if context := _capturing_job(record):
            with suppress(Exception):
                context._add_log(_format(_masked(record, others), others))
        # Python would have done this, had it not found us.
        if not others and logging.lastResort and record.levelno >= logging.lastResort.level:
            logging.lastResort.handle(record)
        return True


_capture = _Capture()


@cache
def _install_factory() -> None:
    make_record = logging.getLogRecordFactory()

    def make_and_follow(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_record(*args, **kwargs)
        if record.name and _capturing_job(record):  # makeLogRecord() names it later.
            _attach_last(_route(record))
        return record

    logging.setLogRecordFactory(make_and_follow)


def _capturing_job(record: logging.LogRecord) -> JobContext | None:
    context = current_job()
    if context and context._captures_log and not f"{record.name}.".startswith(_LEFT_OUT):
        return context
    return None


def _route(record: logging.LogRecord) -> list[logging.Logger]:
    """The loggers whose handlers get the record, in order."""
    route = [logging.getLogger(record.name)]
    # A root without handlers is left out and so stays empty, or basicConfig() would do nothing.
    while route[-1].propagate and (parent := route[-1].parent):
        if not (parent.parent or parent.handlers):
            break
        route.append(parent)
    return route


def _attach_last(route: list[logging.Logger]) -> None:
    for logger in route:
        if _capture in (logger.handlers[:-1] if logger is route[-1] else logger.handlers):
            logger.removeHandler(_capture)
    route[-1].addHandler(_capture)


def _masked(record: logging.LogRecord, handlers: list[logging.Handler]) -> logging.LogRecord:
    """The record as the filters of consoles and files would show it.

    Most have changed it in place by now. The others belong to a handler whose level is too high,
    or return a new record, as they may from Python 3.12 on.
    """
    for handler in handlers:
        if handler.filters and isinstance(handler, logging.StreamHandler):
            result: object = handler.filter(trial := copy(record))
            if isinstance(result, logging.LogRecord) and result is not trial:
                record = result
            elif record.levelno < handler.level:
                record = trial
    return record


def _format(record: logging.LogRecord, handlers: list[logging.Handler]) -> bytes:
    """Not by a ``Formatter`` of our own, which would raise for a faulty message or exception."""
    try:
        parts = [record.getMessage()]
    except Exception as error:
        parts = [f"{record.msg!r} could not be formatted ({type(error).__name__})"]
    if record.exc_text:
        parts.append(record.exc_text)
    elif record.exc_info and record.exc_info[1] is not None:
        parts.append(describe_exception(record.exc_info[1])[1].rstrip("\n"))
    if record.stack_info:
        parts.append(record.stack_info)
    shown = _on_console(record, handlers)
    if shown and not all(part in shown for part in parts):
        parts = [shown]
    clock = time.strftime("%H:%M:%S", time.gmtime(record.created))
    text = f"{clock}.{int(record.msecs):03}Z {record.levelname} {record.name}: "
    text += "".join(f"{part}\n" for part in parts)
    return text.replace("\0", "\\x00").encode(errors="backslashreplace")


def _on_console(record: logging.LogRecord, handlers: list[logging.Handler]) -> str | None:
    """The text of a formatter that may change a record: to mask it, or to render structlog's."""
    for each in handlers:
        is_plain = each.formatter is None or type(each.formatter) is logging.Formatter
        if isinstance(each, logging.StreamHandler) and not is_plain:
            with suppress(Exception):
                return _COLOURS.sub("", each.format(copy(record))).rstrip("\n")
    return None
