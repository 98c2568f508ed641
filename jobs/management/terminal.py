"""Text for a terminal. Stored text can hold anything, so none of it is printed raw."""

import json
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import datetime

from django.utils import timezone

from jobs.core.times import in_zone
from jobs.core.wording import printable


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
