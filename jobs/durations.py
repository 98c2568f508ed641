"""Lengths of time as people write them, in settings, options and filters."""

import re
from datetime import timedelta

_FORMS = "Write 90min, 12h, 30d or 8w."
_DURATION = re.compile(r"([0-9]{1,8}(?:\.[0-9]+)?) *([a-z]*)")
_UNITS = {
    spelling: timedelta(**{unit: 1})
    for unit, short in {
        "seconds": "s sec secs",
        "minutes": "m min mins",
        "hours": "h hr hrs",
        "days": "d",
        "weeks": "w",
    }.items()
    for spelling in (unit, unit[:-1], *short.split())
}


def parse_duration(text: str) -> timedelta:
    """A number and a unit. Only zero may go without one."""
    text = text.strip()
    found = _DURATION.fullmatch(text.lower())
    if found and (not found[2] or text.endswith("M")) and float(found[1]):
        # A wrong guess, such as minutes for months, would prune what was meant to stay.
        raise ValueError(f"The unit of “{text}” is unclear. {_FORMS}")
    if not found or (found[2] or "s") not in _UNITS:
        raise ValueError(f"“{text[:60]}” is not a length of time. {_FORMS}")
    return float(found[1]) * _UNITS[found[2] or "s"]
