"""Names, counts and durations as plain text, for pages, terminals and messages."""

import re
from datetime import timedelta

from jobs.core.tags import JobTag, JobTagPredicate

_NEEDS_QUOTES = re.compile(r"""[\s="'\\*]""")
_UNITS = ((86400 * 365, "y"), (86400, "d"), (3600, "h"), (60, "min"), (1, "s"))


def printable(text: str) -> str:
    """Replace control, bidirectional and invisible characters with visible escapes."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def quoted(text: str) -> str:
    return '"' + printable(text.replace("\\", "\\\\").replace('"', '\\"')) + '"'


def quote_if_needed(text: str) -> str:
    """The text alone if it reads as one plain word, and otherwise in quotes."""
    return text if text.isprintable() and not _NEEDS_QUOTES.search(text) else quoted(text)


def tag_text(tag: JobTag | JobTagPredicate) -> str:
    """``env=prod`` is a keyed tag, ``"env=prod"`` a label, and ``env=*`` any value of a key."""
    value = "*" if tag.value is None else quote_if_needed(tag.value)
    return value if tag.key is None else f"{quote_if_needed(tag.key)}={value}"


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
    if seconds < 1:
        # Rounded down, as a job's stored times are.
        return f"{max(length // timedelta(milliseconds=1), 0)} ms"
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


def percent(share: float) -> str:
    """Rounding never turns "a few" into 0% or "nearly all" into 100%."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.995 <= share < 1:
        return ">99%"
    return f"{share:.1%}" if 0 < share < 0.0995 else f"{share:.0%}"


def is_count(typed: str, count: int) -> bool:
    """Whether someone has typed this number, with any separator of thousands or none."""
    return re.sub(r"[\s,.'_]", "", typed) == str(count)
