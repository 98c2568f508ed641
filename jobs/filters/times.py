"""Times as people type them into a filter: ISO 8601, or relative to now."""

import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from django.utils import timezone

from jobs.core.durations import parse_duration

_YEAR_LAST = re.compile(r"([0-9]{1,2})[-/.]([0-9]{1,2})[-/.]([0-9]{2,4})\b(.*)")
# An offset's "+" that was pasted into a URL unescaped arrives as a space.
_SPACED_OFFSET = re.compile(r"(?<=[T ][0-9]{2}:[0-9]{2})((?::[0-9.]+)?) ([0-9]{2}:?[0-9]{2})$")
_DATE = re.compile(r"[0-9]{4}-?[0-9]{2}-?[0-9]{2}")
_RELATIVE = re.compile(r"[-−](.*)|(.*) ago", re.IGNORECASE | re.DOTALL)
# As pages write a time: 09:30:00 UTC, 09:30:00 CET (Europe/Berlin) or 09:30:00 +04 (Asia/Dubai).
_NAMED_ZONE = re.compile(
    r"(.*:[0-9.]+) ([A-Za-z]{3,5}|[+-][0-9]{2,4}(?= ))(?: \(([A-Za-z0-9_+/-]{1,60})\))?"
)

FORMS = "Write 2026-03-04, 2026-03-04T09:30, or a time before now such as -15m, -1h or -7d."


def relative_part(text: str) -> str | None:
    """The length of time in ``-1h`` or ``1h ago``. ``None`` for any other form."""
    found = _RELATIVE.fullmatch(text)
    return found and (found[2] if found[1] is None else found[1])


def parse_time(text: str, now: datetime) -> datetime:
    """A time without an offset or a zone is in the current time zone."""
    try:
        if (length := relative_part(text)) is not None:
            return now - parse_duration(length)
        return _parse_absolute(text).astimezone(UTC)
    except OverflowError:
        raise ValueError(f"“{text}” is out of range.") from None


def _year_first(text: str) -> str:
    if not (found := _YEAR_LAST.fullmatch(text)):
        return text
    month, day = sorted(map(int, found.group(1, 2)))
    if len(found[3]) < 4 or month < day <= 12:
        raise ValueError(f"“{text[:60]}” is ambiguous: its parts could be swapped. {FORMS}")
    return f"{found[3]}-{month:02}-{day:02}{found[4]}"


def _parse_absolute(text: str) -> datetime:
    named = _NAMED_ZONE.fullmatch(text)
    clock, abbreviation, name = named.groups() if named else (text, None, None)
    iso = _SPACED_OFFSET.sub(r"\1+\2", _year_first(clock).upper())
    try:
        time = datetime.fromisoformat(iso)
        zone = ZoneInfo(name) if name else timezone.get_current_timezone()
    except (ValueError, ZoneInfoNotFoundError, OSError):
        raise ValueError(f"“{text[:60]}” is not a time. {FORMS}") from None
    if time.tzinfo and not named:
        return time
    if abbreviation and abbreviation.upper() in ("UTC", "GMT") and not time.tzinfo:
        return time.replace(tzinfo=UTC)
    readings = [time.replace(tzinfo=zone, fold=fold) for fold in (0, 1)]
    if abbreviation:
        readings = [each for each in readings if str(each.tzname()).upper() == abbreviation.upper()]
    if time.tzinfo or not readings:
        raise ValueError(
            f"“{text[:60]}” is ambiguous: {zone} has no time called {abbreviation} then. "
            "Write the offset, as in 2026-03-04T09:30+01:00."
        )
    # A date alone means the start of that day, even where its midnight is skipped or repeated.
    if readings[0].utcoffset() != readings[-1].utcoffset() and not _DATE.fullmatch(iso):
        raise ValueError(
            f"“{text}” is ambiguous: the clocks of {zone} change then. "
            f"Add the offset, as in {readings[0].isoformat(timespec='minutes')}."
        )
    return readings[0]


def format_time(time: datetime) -> str:
    """The form that a link uses: exact, and the same in every time zone."""
    return time.astimezone(UTC).isoformat().replace("+00:00", "Z")
