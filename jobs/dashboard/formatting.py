"""Formats states, durations and times for display."""

from datetime import datetime, timedelta, tzinfo

from django.utils import timezone

from jobs.core.fields import DURATION_FILTERS, FIELDS
from jobs.core.times import in_zone
from jobs.core.wording import count_with_noun as count_with_noun
from jobs.core.wording import exact_milliseconds as exact_milliseconds
from jobs.core.wording import milliseconds as milliseconds
from jobs.core.wording import percent as percent
from jobs.core.wording import precise_duration as precise_duration
from jobs.core.wording import rough_duration as rough_duration

DISPLAY_NAMES = {
    "dead_lettered": "dead-lettered",
    "timed_out": "timed out",
    "run_now": "run now",
    **{name: name.removesuffix("_ms").replace("_", " ") for name in DURATION_FILTERS},
    **{field.name: field.title for field in FIELDS if field.title},
}

_SECOND = timedelta(seconds=1)


def display_name(name: str) -> str:
    return DISPLAY_NAMES.get(name) or name.replace("_", " ")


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


def short_location(location: str) -> str:
    """Without the packages: a table would cut off the function, which says most."""
    module, _, function = location.partition(":")
    names = module.split(".")
    return location if len(names) <= 2 else f"…{names[-1]}:{function}"
