"""Comparing the index with the tables."""

from collections.abc import Iterator

from jobs.db import reading
from jobs.index import terms
from jobs.index.reader import IndexReader, current_reader
from jobs.monitor.selection.bitmaps import IndexedSelection
from jobs.monitor.selection.plain import PlainSelection
from jobs.query import Counts, JobQuery

_FIELDS = ("state", "phase", "queue", "wire_name", "error_type")


def find_differences() -> list[str] | None:
    """What the index has wrong, in one snapshot. ``None`` if it is not in use."""
    with reading.snapshot():
        reader = current_reader()
        return [*_in_counts(reader), *_in_bitmaps(reader)] if reader else None


def _in_counts(reader: IndexReader) -> Iterator[str]:
    """Against GROUP BY, which shares no code with the index."""
    indexed, plain = IndexedSelection(JobQuery(), reader), PlainSelection(JobQuery())
    for field in _FIELDS:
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


def _in_bitmaps(reader: IndexReader) -> Iterator[str]:
    """Equal counts can still be of the wrong jobs, and say nothing of times."""
    rest = reader.everything
    while rest:
        block = terms.block_ids(rest.min() // terms.BLOCK_SIZE)
        fresh = terms.read_terms(block, reader.identifiers)
        for group in sorted(fresh.keys() | reader.groups):
            if terms.changes(reader.values(*group), block, fresh.get(group, {})):
                name = f"tag {group[1]!r}" if group[1] else group[0]
                yield f"{name}: wrong for some jobs from {block.min()} to {block.max()}"
        rest = rest - block
