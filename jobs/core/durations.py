"""Lengths of time as people write them, in settings, options and filters."""

import re
from datetime import timedelta
from decimal import Decimal

_FORMS = "Write 90min, 12h, 30d or 8w."
MILLISECOND_FORMS = "Write 250 or 250ms, 2s, 5m or 1h."
# Only in milliseconds, which have no fraction: 1,500 s could also be a second and a half.
_THOUSANDS = re.compile(r"(?<=[0-9]),(?=[0-9]{3}(?:,[0-9]{3}){0,4} ?(?:ms)?$)")
_LONGEST = timedelta.max // timedelta(milliseconds=1) // 2
_PART = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?) *([a-z]*)")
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
_SHORT_UNITS = dict.fromkeys(("ms", "msec", "millisecond", "milliseconds"), 1) | {
    spelling: unit // timedelta(milliseconds=1) for spelling, unit in _UNITS.items()
}


def parse_duration(text: str) -> timedelta:
    """Numbers with their units, which add up, as in ``1h 30m``. Only zero may go without one."""
    text = text.strip()
    if re.fullmatch(r"0+(\.0+)?", text):
        return timedelta(0)
    if re.fullmatch(r"[0-9.]+ *M?", text):
        # A wrong guess, such as minutes for months, would prune what was meant to stay.
        raise ValueError(f"The unit of “{text[:60]}” is unclear. {_FORMS}")
    return timedelta(milliseconds=float(_add_parts(text.lower(), text, _FORMS)))


def parse_milliseconds(text: str) -> int:
    """A run time or a wait. A bare number is milliseconds, and parts add up, as in ``1m 30s``."""
    written = _THOUSANDS.sub("", text.strip().lower())
    if written.isascii() and written.isdigit() and len(written) < 20:
        return int(written)
    total = _add_parts(written, text, MILLISECOND_FORMS)
    if total % 1:
        raise ValueError(f"“{text[:60]}” is not whole milliseconds, as timings are.")
    return int(total)


def _add_parts(written: str, text: str, forms: str) -> Decimal:
    """In milliseconds."""
    parts = _PART.findall(written[:100])
    units = [_SHORT_UNITS.get(unit, 0) for _, unit in parts]
    is_whole = "".join(map("".join, parts)) == written.replace(" ", "")
    total = sum((Decimal(n) * unit for (n, _), unit in zip(parts, units, strict=True)), Decimal(0))
    if not (parts and is_whole and all(units) and len(parts) <= len(set(units))):
        raise ValueError(f"“{text[:60]}” is not a length of time. {forms}")
    if total > _LONGEST:
        raise ValueError(f"“{text[:60]}” is out of range.")
    return total
