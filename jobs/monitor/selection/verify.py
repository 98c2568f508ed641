"""Comparing the index's counts with those of plain SQL."""

from collections.abc import Iterator

from jobs.core.fields import FACETS
from jobs.core.query import Counts, JobQuery
from jobs.db import reading
from jobs.index.reader import IndexReader, current_reader
from jobs.index.verify import wrong_bitmaps
from jobs.monitor.selection.bitmaps import BitmapSelection
from jobs.monitor.selection.plain import SqlSelection


def find_differences() -> list[str] | None:
    """What the index has wrong, in one snapshot. ``None`` if it is not in use."""
    with reading.snapshot():
        reader = current_reader()
        return [*_wrong_counts(reader), *wrong_bitmaps(reader)] if reader else None


def _wrong_counts(reader: IndexReader) -> Iterator[str]:
    """Compares each facet with GROUP BY, which shares no code with the index."""
    indexed, plain = BitmapSelection(JobQuery(), reader), SqlSelection(JobQuery())
    for field in FACETS:
        yield from _compare(field, indexed.by_field(field), plain.by_field(field))
    keys = plain.by_key()
    yield from _compare("key", indexed.by_key(), keys)
    for key in sorted({"", *keys} - reader.identifiers):
        name = f"tag {key!r} =" if key else "label"
        yield from _compare(name, indexed.by_value(key), plain.by_value(key))


def _compare(name: str, indexed: Counts, plain: Counts) -> Iterator[str]:
    for value in sorted(indexed.keys() | plain.keys()):
        if (ours := indexed.get(value, 0)) != (right := plain.get(value, 0)):
            yield f"{name} {value!r}: the index counts {ours:,} jobs, SQL {right:,}"
