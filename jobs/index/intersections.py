"""Intersecting one set of jobs with many bitmaps."""

from collections.abc import Mapping

from pyroaring import BitMap64

from jobs.core.query import Counts

# Roaring splits ids into chunks, and stores a chunk's ids as a list if they are this few.
_CHUNK = 2**16
_LONGEST_LIST = 4096
_TINY_LIST = 4


def count_each(ids: BitMap64, values: Mapping[str, BitMap64]) -> Counts:
    if not ids:
        return {}
    counts = map(ids.intersection_cardinality, values.values())
    return {value: count for value, count in zip(values, counts, strict=True) if count}


def count_many(
    ids: BitMap64, every: BitMap64, values: Mapping[str, BitMap64], sizes: Counts
) -> Counts:
    """``count_each`` for thousands of values. All the bitmaps are subsets of ``every``.

    Thinly spread jobs are stored as sorted lists, which merge slowly with another list. Their
    complement is a bit set, in which each id is found in one step: several times faster.
    """
    if not ids:
        return {}
    low, high = every.min() // _CHUNK, every.max() // _CHUNK + 1
    is_spread = 2 * ((ids.max() - ids.min()) // _CHUNK + 1) > high - low
    if not (is_spread and _TINY_LIST < len(ids) / (high - low) <= _LONGEST_LIST):
        return count_each(ids, values)
    outside = map(ids.flip(low * _CHUNK, high * _CHUNK).intersection_cardinality, values.values())
    return {v: n for v, out in zip(values, outside, strict=True) if (n := sizes[v] - out)}
