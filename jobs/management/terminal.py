"""Text for a terminal. Stored text can hold anything, so none of it is printed raw."""

import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import datetime

from django.utils import timezone

from jobs.tags import JobTag, JobTagPredicate
from jobs.times import in_zone

_NEEDS_QUOTES = re.compile(r"""[\s="'\\*]""")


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


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def format_cell(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, datetime):
        here = in_zone(value, timezone.get_current_timezone())
        return f"{here.isoformat(' ', 'seconds')[:19]} {here.tzname()}"
    return printable(str(value))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Aligned columns, with numbers to the right. An empty header is left out."""
    body = list(rows)
    lines = [[format_cell(value) for value in row] for row in ([header] if header else []) + body]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    numeric = [all(type(value) is int for value in column) for column in zip(*body, strict=True)]

    def padded(column: int, text: str) -> str:
        padding = " " * (widths[column] - _width(text))
        return padding + text if numeric and numeric[column] else text + padding

    return "\n".join(
        "  ".join(padded(*pair) for pair in enumerate(line)).rstrip() for line in lines
    )


def as_json(value: object) -> str:
    """Pure ASCII, which keeps every control character away from a terminal."""
    return json.dumps(value, indent=2, default=lambda moment: moment.isoformat())


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + wide - sum(unicodedata.category(c) in ("Mn", "Me") for c in text)
