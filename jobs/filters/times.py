"""Times as people type them into a filter: ISO 8601, or relative to now."""

import re
from datetime import UTC, datetime

from django.utils import timezone

from jobs.durations import parse_duration

_YEAR_LAST = re.compile(r"([0-9]{1,2})[-/.]([0-9]{1,2})[-/.]([0-9]{2,4})\b(.*)")
# An offset's "+" that was pasted into a URL unescaped arrives as a space.
_SPACED_OFFSET = re.compile(r"(?<=[T ][0-9]{2}:[0-9]{2})((?::[0-9.]+)?) ([0-9]{2}:?[0-9]{2})$")

FORMS = "Write 2026-03-04, 2026-03-04T09:30, or a time before now such as -15m, -1h or -7d."


def is_relative(text: str) -> bool:
    return text.startswith(("-", "−"))


def parse_time(text: str, now: datetime) -> datetime:
    """A time without an offset is in the current time zone."""
    try:
        if is_relative(text):
            return now - parse_duration(text[1:])
        return _parse_iso(_year_first(text)).astimezone(UTC)
    except OverflowError:
        raise ValueError(f"“{text}” is out of range.") from None


def _year_first(text: str) -> str:
    if not (found := _YEAR_LAST.fullmatch(text)):
        return text
    month, day = sorted(map(int, found.group(1, 2)))
    if len(found[3]) < 4 or month < day <= 12:
        raise ValueError(f"“{text[:60]}” is ambiguous: its parts could be swapped. {FORMS}")
    return f"{found[3]}-{month:02}-{day:02}{found[4]}"


def _parse_iso(text: str) -> datetime:
    try:
        time = datetime.fromisoformat(_SPACED_OFFSET.sub(r"\1+\2", text.upper()))
    except ValueError:
        raise ValueError(f"“{text[:60]}” is not a time. {FORMS}") from None
    if time.tzinfo:
        return time
    zone = timezone.get_current_timezone()
    time = time.replace(tzinfo=zone)
    if time.utcoffset() != time.replace(fold=1).utcoffset():
        raise ValueError(
            f"“{text}” is ambiguous: the clocks of {zone} change then. "
            f"Add the offset, as in {time.isoformat(timespec='minutes')}."
        )
    return time


def format_time(time: datetime) -> str:
    """The form that a link uses: exact, and the same in every time zone."""
    return time.astimezone(UTC).isoformat().replace("+00:00", "Z")
