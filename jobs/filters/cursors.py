"""The orders of a list, and the places in each from which a page starts."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from enum import StrEnum

from jobs.core.field_types import MAX_JOB_ID
from jobs.monitor.longest_wait import InLine
from jobs.monitor.selection.protocol import UNTIMED, Place


class ListOrder(StrEnum):
    """Which jobs a list has ``first``."""

    NEWEST = "newest"
    SLOWEST = "slowest"
    LONGEST_WAIT = "longest_wait"


def parse_integer(text: str, what: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 20 and int(text) <= MAX_JOB_ID):
        raise ValueError(f"“{text[:60]}” is not {what}.")
    return int(text)


def job_id(text: str) -> int:
    return parse_integer(text, "a job's id")


Cursor = int | Place | InLine
"""The value of ``before``: the last job of a page, by its place in the list's order."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
CURSORS = {
    ListOrder.NEWEST: ((int,), "an id"),
    ListOrder.SLOWEST: ((Place,), "a run time and an id, as in 250ms:88213"),
    ListOrder.LONGEST_WAIT: ((Place, InLine), "a wait and an id, as in 250ms:88213"),
}


def parse_cursor(text: str) -> Cursor:
    if found := re.fullmatch(r"(due|held):(-?[0-9]{1,17}):(.*)", text):
        with suppress(OverflowError):
            since = _EPOCH + int(found[2]) * timedelta.resolution
            return InLine(found[1] == "held", since, job_id(found[3]))
    if found := re.fullmatch(r"(none|[0-9]{1,15})(?:ms)?:(.*)", text):
        return Place(UNTIMED if found[1] == "none" else int(found[1]), job_id(found[2]))
    return job_id(text)


def format_cursor(cursor: Cursor) -> int | str:
    if isinstance(cursor, InLine):
        microseconds = (cursor.since - _EPOCH) // timedelta.resolution
        return f"{'held' if cursor.held else 'due'}:{microseconds}:{cursor.id}"
    if isinstance(cursor, Place):
        return f"{'none' if cursor.ms == UNTIMED else f'{cursor.ms}ms'}:{cursor.id}"
    return cursor
