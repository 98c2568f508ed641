"""Comparing the bitmaps with the job tables."""

from collections.abc import Iterator

from jobs.index import terms
from jobs.index.reader import IndexReader


def wrong_bitmaps(reader: IndexReader) -> Iterator[str]:
    """A line for each dimension and block that differs from the tables.

    This finds what equal counts hide: the right number of the wrong jobs, and wrong times.
    """
    rest = reader.all_jobs
    while rest:
        block = terms.block_ids(rest.min() // terms.BLOCK_SIZE)
        fresh = terms.read_fields(block) | terms.read_tags(block, reader.identifiers)
        for group in sorted(fresh.keys() | reader.groups):
            if terms.changes(reader.values(*group), block, fresh.get(group, {})):
                name = f"tag {group[1]!r}" if group[1] else group[0]
                yield f"{name}: wrong for some jobs from {block.min()} to {block.max()}"
        rest = rest - block
