"""One group's bitmaps in memory, with their blocks merged.

Most pages are about recent jobs, so a group may be loaded from some block on.
"""

import threading
from collections import defaultdict
from dataclasses import dataclass

from pyroaring import BitMap64

from jobs.core.field_types import MAX_JOB_ID
from jobs.core.query import Counts
from jobs.db import sql
from jobs.index import terms

PAGE = 1000

Blocks = dict[str, dict[range, bytes]]
"""Stored bitmaps by value and by the blocks that each covers. Later ones replace earlier ones."""

_decoding = threading.Lock()


@dataclass(frozen=True, slots=True)
class Decoded:
    """One group's bitmaps by value, and how many jobs each holds."""

    bitmaps: terms.Values
    sizes: Counts
    first_block: int = 0
    """The bitmaps may lack the jobs of earlier blocks."""

    def patched(self, changed: terms.Values) -> "Decoded":
        """A copy with the changed bitmaps put in. Those that are now empty are dropped."""
        if not changed:
            return self
        bitmaps, sizes = self.bitmaps | changed, dict(self.sizes)
        for value, bitmap in changed.items():
            sizes[value] = len(bitmap)
            if not bitmap:
                del bitmaps[value], sizes[value]
        return Decoded(bitmaps, sizes, self.first_block)


class CachedGroup:
    """One group's bitmaps at one version. Changes are decoded on first use: few pages need all."""

    def __init__(self, base: Decoded | None = None, newer: Blocks | None = None) -> None:
        # One attribute, so that another thread never sees half of a change.
        self._state = base or Decoded({}, {}), newer or {}
        self.first_block = self._state[0].first_block
        self._earlier_sizes: Counts | None = None if self.first_block else {}
        self._sizes: Counts | None = None

    def with_blocks(self, changed: Blocks) -> "CachedGroup | None":
        """``None`` if the first block has been merged with earlier ones."""
        base, newer = self._state
        newer, earlier_sizes = dict(newer), self._earlier_sizes
        for value, rows in changed.items():
            loaded = {blocks: ids for blocks, ids in rows.items() if blocks.stop > self.first_block}
            if any(blocks.start < self.first_block for blocks in loaded):
                return None
            if len(loaded) < len(rows):
                earlier_sizes = None
            if loaded:
                newer[value] = newer.get(value, {}) | loaded
        updated = CachedGroup(base, newer)
        updated._earlier_sizes = earlier_sizes
        return updated

    def decoded(self) -> Decoded:
        if self._state[1]:
            with _decoding:
                self._state = _decode(*self._state), {}
        return self._state[0]

    def count_blocks(self) -> int:
        """From the first that is loaded to the last that has jobs."""
        ends = (ids.max() // terms.BLOCK_SIZE + 1 for ids in self.decoded().bitmaps.values())
        return max(ends, default=self.first_block) - self.first_block

    def sizes(self, group: terms.Group) -> Counts:
        """A new dict of the jobs per value, in the blocks that are not loaded too."""
        if self._earlier_sizes is None:
            self._earlier_sizes = _sizes_before(group, self.first_block)
        if self._sizes is None:
            earlier, loaded = self._earlier_sizes, self.decoded().sizes
            self._sizes = loaded | {v: size + loaded.get(v, 0) for v, size in earlier.items()}
        return dict(self._sizes)


def load_group(
    group: terms.Group, first_block: int = 0, later: Decoded | None = None
) -> CachedGroup:
    """From that block on. What the ``later`` bitmaps hold is not read again."""
    # One bitmap at a time, for the reason in _decode.
    bitmaps: terms.Values = defaultdict(BitMap64)
    end = later.first_block if later else MAX_JOB_ID
    position, more = ["", -1], True
    while more:
        rows = sql.fetch_unscoped(
            f"""
            SELECT value, block, job_ids FROM backwave_index_bitmap
            WHERE dimension = %s AND key = %s AND (value, block) > (%s, %s)
                AND block >= {first_block} AND block < {end} AND size > 0
            ORDER BY value, block LIMIT {PAGE}
            """,
            [*group, *position],
        )
        for value, _, job_ids in rows:
            bitmaps[value] |= BitMap64.deserialize(job_ids)
        if more := len(rows) == PAGE:
            position = rows[-1][:2]
    for value, ids in later.bitmaps.items() if later else ():
        bitmaps[value] = bitmaps[value] | ids
    sizes = {value: len(ids) for value, ids in bitmaps.items()}
    return CachedGroup(Decoded(dict(bitmaps), sizes, first_block))


def _sizes_before(group: terms.Group, block: int) -> Counts:
    statement = f"""SELECT value, sum(size) FROM backwave_index_bitmap
        WHERE dimension = %s AND key = %s AND block < {block} AND size > 0 GROUP BY value"""
    return dict(sql.fetch_unscoped(statement, group))


def _decode(base: Decoded, newer: Blocks) -> Decoded:
    # One bitmap at a time, which leaves each in one piece of memory: that triples counting speed.
    changed = {}
    for value, rows in newer.items():
        # A copy, because other threads are reading the base. copy() would turn it into runs.
        bitmap = changed[value] = base.bitmaps.get(value, terms.EMPTY) | terms.EMPTY
        for blocks, job_ids in rows.items():
            bitmap.remove_range(blocks.start * terms.BLOCK_SIZE, blocks.stop * terms.BLOCK_SIZE)
            bitmap |= BitMap64.deserialize(job_ids)
    return base.patched(changed)
