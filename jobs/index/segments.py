"""Segments: runs of old blocks whose tags are stored together, in one row a value.

A tag such as a tenant has a few jobs in every block, and loading a row costs far more than loading
its ids. New blocks stay apart, since nearly every fold rewrites them.
"""

from collections import defaultdict

from pyroaring import BitMap64

from jobs.db import sql
from jobs.index import stored_bitmaps, terms

SEGMENT_BLOCKS = 16


def tag_blocks(block: int, merged_below: int) -> range:
    """The blocks that share their rows of tags with this one. The rows name the first."""
    if block >= merged_below:
        return range(block, block + 1)
    first = block - block % SEGMENT_BLOCKS
    return range(first, first + SEGMENT_BLOCKS)


def merge_next(merged_below: int, unbuilt_from: int | None, version: int) -> int:
    """Merge the next segment if it is old enough. Gives the block below which all are merged."""
    oldest, newest = sql.fetch_unscoped(f"""
        SELECT (SELECT min(block) FROM backwave_index_bitmap WHERE block >= {merged_below}),
            (SELECT max(block) FROM backwave_index_bitmap)
    """)[0]
    if oldest is None:
        return merged_below
    blocks = tag_blocks(oldest, merged_below=oldest + 1)
    is_built = unbuilt_from is None or unbuilt_from >= blocks.stop * terms.BLOCK_SIZE
    # A whole block must lie between, so that few of the segment's jobs are still running.
    if not is_built or newest <= blocks.stop:
        return merged_below
    # Empty rows are merged too: a cache may not have seen the removal yet.
    merged: defaultdict[tuple[str, str, str], BitMap64] = defaultdict(BitMap64)
    for block in blocks:
        for dimension, key, value, job_ids in stored_bitmaps.take_tags(block):
            merged[dimension, key, value] |= BitMap64.deserialize(job_ids)
    stored_bitmaps.save([(blocks.start, *term, ids) for term, ids in merged.items()], version)
    return blocks.stop
