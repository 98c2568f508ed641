"""Intersecting one set of jobs with many bitmaps."""

from collections.abc import Mapping
from typing import Self

from pyroaring import BitMap64

from jobs.query import Counts

# Roaring splits ids into chunks, and stores a chunk's ids as a list if they are this few.
_CHUNK = 2**16
_LONGEST_LIST = 4096
_TINY_LIST = 4


def count_each(ids: BitMap64, values: Mapping[str, BitMap64]) -> Counts:
    if not ids:
        return {}
    counts = map(ids.intersection_cardinality, values.values())
    return {value: count for value, count in zip(values, counts, strict=True) if count}


class Complement:
    """A subset of the jobs ``every``, held as the jobs ``outside`` it.

    A large set that is narrowed again and again then stays a bit set. Turning into sorted lists
    would cost more than all the other steps together.
    """

    def __init__(self, outside: BitMap64, every: BitMap64) -> None:
        self._outside, self._every = outside, every

    def __len__(self) -> int:
        return self._every.difference_cardinality(self._outside)

    def __and__(self, other: BitMap64) -> "Complement":
        return self - (self._every - other)

    def __iand__(self, other: BitMap64) -> Self:
        self._outside |= self._every - other
        return self

    def __isub__(self, other: BitMap64) -> Self:
        self._outside |= other
        return self

    def __sub__(self, other: BitMap64) -> "Complement":
        return Complement(self._outside | other, self._every)

    def intersection_cardinality(self, other: BitMap64) -> int:
        """``other`` must be a subset of ``every``."""
        return other.difference_cardinality(self._outside)


class Intersector:
    """A subset ``ids`` of the jobs ``every``, prepared for intersection with many other subsets.

    Thinly spread jobs are stored as sorted lists, which merge slowly with another list. Their
    complement is a bit set, in which each id is found in one step: several times faster.
    """

    def __init__(self, ids: BitMap64, every: BitMap64) -> None:
        self.ids = ids
        self._outside: BitMap64 | None = None
        if ids and every:
            low, high = every.min() // _CHUNK, every.max() // _CHUNK + 1
            is_spread = 2 * ((ids.max() - ids.min()) // _CHUNK + 1) > high - low
            if is_spread and _TINY_LIST < len(ids) / (high - low) <= _LONGEST_LIST:
                self._outside = ids.flip(low * _CHUNK, high * _CHUNK)

    def overlap(self, other: BitMap64) -> BitMap64:
        if self._outside is None or len(other) > len(self.ids):
            return other & self.ids
        return other - self._outside

    def count(self, other: BitMap64, size: int) -> int:
        if self._outside is None:
            return self.ids.intersection_cardinality(other)
        return size - self._outside.intersection_cardinality(other)

    def count_each(self, values: Mapping[str, BitMap64], sizes: Mapping[str, int]) -> Counts:
        if self._outside is None:
            return count_each(self.ids, values)
        outside = map(self._outside.intersection_cardinality, values.values())
        return {v: n for v, out in zip(values, outside, strict=True) if (n := sizes[v] - out)}
