"""Formats states, durations and times for display."""

from datetime import datetime, timedelta, tzinfo

from django.utils import timezone

from jobs.fields import DURATION_FILTERS, FIELDS
from jobs.times import in_zone

DISPLAY_NAMES = {
    "dead_lettered": "dead-lettered",
    "timed_out": "timed out",
    "run_now": "run now",
    **{name: name.removesuffix("_ms").replace("_", " ") for name in DURATION_FILTERS},
    **{field.name: field.title for field in FIELDS if field.title},
}

_SECOND = timedelta(seconds=1)
_UNITS = ((86400 * 365, "y"), (86400, "d"), (3600, "h"), (60, "min"), (1, "s"))


def display_name(name: str) -> str:
    return DISPLAY_NAMES.get(name) or name.replace("_", " ")


def count_with_noun(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def rough_duration(length: timedelta) -> str:
    """In its largest unit: ``3 min``."""
    seconds = abs(int(length.total_seconds()))
    size, unit = next((step for step in _UNITS if seconds >= step[0]), _UNITS[-1])
    return f"{seconds // size} {unit}"


def precise_duration(length: timedelta) -> str:
    """To about three figures: ``40 ms``, ``2.4 s``, ``3 min 20 s``."""
    seconds = max(length.total_seconds(), 0)
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 60:
        return f"{seconds:.3g} s"
    size = next(size for size, _ in _UNITS if seconds >= size)
    rest = timedelta(seconds=int(seconds) % size)
    return f"{rough_duration(length)} {rough_duration(rest)}" if rest else rough_duration(length)


def milliseconds(ms: int) -> str:
    return precise_duration(timedelta(milliseconds=min(ms, 10**16)))


def exact_milliseconds(ms: int) -> str:
    """In the largest unit that leaves nothing out: ``2 s``, ``1,999 ms``."""
    fits = (f"{ms // 1000 // size} {unit}" for size, unit in _UNITS[1:] if not ms % (size * 1000))
    return next(fits, f"{ms:,} ms") if ms else "0 ms"


def relative_time(moment: datetime, now: datetime) -> str:
    age = now - moment
    if abs(age) < _SECOND:
        return "just now"
    return f"{rough_duration(age)} ago" if moment < now else f"in {rough_duration(age)}"


def local_time(moment: datetime, zone: tzinfo | None = None) -> datetime:
    """``zone`` saves a loop from looking up the current time zone each time."""
    return in_zone(moment, zone or timezone.get_current_timezone())


def exact_time(moment: datetime, zone: tzinfo | None = None) -> str:
    """Local time, with its zone named."""
    here = local_time(moment, zone)
    short, full = here.tzname(), str(here.tzinfo)
    name = short if short == full else f"{short} ({full})"
    return f"{here.isoformat(' ', 'seconds')[:19]} {name}"


def percent(share: float) -> str:
    """Rounding never turns "a few" into 0% or "nearly all" into 100%."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.995 <= share < 1:
        return ">99%"
    return f"{share:.1%}" if 0 < share < 0.0995 else f"{share:.0%}"


def short_location(location: str) -> str:
    """Without the packages: a table would cut off the function, which says most."""
    module, _, function = location.partition(":")
    names = module.split(".")
    return location if len(names) <= 2 else f"…{names[-1]}:{function}"
