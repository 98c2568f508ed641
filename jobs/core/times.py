"""Odd times: those of a wrong clock, and those that only some time zones can express."""

from datetime import UTC, datetime, timedelta, tzinfo

CLOCK_TOLERANCE = timedelta(minutes=1)
"""A clock that steps back by less is waited for. Past that, it counts as having been wrong."""


def in_zone(moment: datetime, zone: tzinfo) -> datetime:
    """The same instant in ``zone``, or in its own zone if ``zone`` cannot express it."""
    try:
        return moment.astimezone(zone)
    except OverflowError:
        return moment


def time_limits(zone: tzinfo = UTC) -> tuple[datetime, datetime]:
    """The first and last instants that both ``zone`` and UTC can express."""
    zones = (UTC, zone)
    return (
        max(datetime.min.replace(tzinfo=each) for each in zones),
        min(datetime.max.replace(tzinfo=each) for each in zones),
    )


def clamped(moment: datetime, zone: tzinfo = UTC) -> datetime:
    """The nearest instant within ``time_limits``."""
    first, last = time_limits(zone)
    return min(max(moment, first), last)
