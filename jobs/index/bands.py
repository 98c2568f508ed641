"""One field's bit slices of durations, with the jobs divided into the short and the long."""

from typing import NamedTuple

from pyroaring import BitMap64

from jobs.index import slices
from jobs.index.intersections import Complement

# At most one job in this many is long. The high bits' slices are sparse, and so slow to intersect
# with a large set, but only the long jobs need them.
ONE_LONG_IN = 16
# A set with more than one job in this many is ranked as a Complement.
WIDE_FROM_ONE_IN = 8


class Band(NamedTuple):
    """The jobs whose durations are among the ``2 ** bits`` from ``low``."""

    low: int
    bits: int
    ids: BitMap64


class SlicedDurations:
    """Every job's duration. ``bits[n]`` holds the jobs with bit ``n`` set.

    The ``long`` jobs are divided by their highest bit, longest first. All others are ``short``.
    """

    def __init__(self, sliced: slices.Slices) -> None:
        self.ids, self.bits = slices.with_number(sliced), slices.bits_of(sliced)
        self.long: list[Band] = []
        self.long_ids = BitMap64()
        for bit, ones in reversed([*enumerate(self.bits)]):
            if self.long_ids.union_cardinality(ones) * ONE_LONG_IN > len(self.ids):
                break
            self.long.append(Band(1 << bit, bit, ones - self.long_ids))
            self.long_ids |= ones
        self.short = Band(0, len(self.bits) - len(self.long), self.ids - self.long_ids)

    def countable(self, ids: BitMap64) -> BitMap64 | Complement:
        """These jobs, in the form that is quickest to count by slices."""
        is_wide = len(ids) * WIDE_FROM_ONE_IN > len(self.ids)
        return Complement(self.ids - ids, self.ids) if is_wide else ids

    def total(self, ids: BitMap64) -> int:
        count = self.countable(ids).intersection_cardinality
        return sum(count(ones) << bit for bit, ones in enumerate(self.bits))

    def short_among(self, ids: BitMap64) -> BitMap64 | Complement:
        jobs = self.countable(ids)
        return jobs - self.long_ids if isinstance(jobs, Complement) else jobs & self.short.ids
