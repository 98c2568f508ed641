"""Exact sums and ranks of durations, from their bit slices and without reading a job."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cached_property
from heapq import heappush, heappushpop
from itertools import accumulate

from pyroaring import BitMap64

from jobs.query import Counts

# About one job in this many is long. Counting a group's long jobs is quick, and bounds its sum.
ONE_LONG_IN = 32


class Durations:
    """One duration of each of the jobs ``ids``. ``bits[n]`` holds those with bit ``n`` set.

    A ``group`` is any bitmap, and stands for the jobs that it shares with ``ids``.
    """

    def __init__(self, ids: BitMap64, bits: Sequence[BitMap64]) -> None:
        self.ids = ids
        self._bits = bits

    def total(self, group: BitMap64 | None = None) -> int:
        count = len if group is None else group.intersection_cardinality
        return sum(count(ones) << bit for bit, ones in enumerate(self._bits))

    def at_ranks(self, group: BitMap64 | None, size: int, ranks: Sequence[int]) -> list[int]:
        """The durations at these places, from 1 for the shortest, in a group of ``size`` jobs."""
        found, waiting, below = dict.fromkeys(ranks, 0), sorted(set(ranks)), size
        for bit, magnitude in self._magnitudes:
            if not waiting:
                break
            members = magnitude if group is None else group & magnitude
            below -= len(members)
            while waiting and waiting[-1] > below:
                rank = waiting.pop()
                found[rank] = self._descend(members, bit, rank - below)
        return [found[rank] for rank in ranks]

    def largest_totals(self, sizes: Counts, group: Callable[[str], BitMap64], limit: int) -> Counts:
        """The totals of some groups, which include the ``limit`` largest and any that tie.

        Most groups are ruled out by their size and their few long jobs, without being added up.
        """
        totals: Counts = {}
        largest: list[int] = []
        for name in sorted(sizes, key=sizes.__getitem__, reverse=True) if limit else ():
            needed = largest[0] if len(largest) == limit else 0
            if self._most(sizes[name]) < needed:
                break
            if (total := self._total_from(group(name), sizes[name], needed)) is not None:
                totals[name] = total
                (heappush if len(largest) < limit else heappushpop)(largest, total)
        return totals

    @cached_property
    def _magnitudes(self) -> list[tuple[int, BitMap64]]:
        """The jobs by their highest set bit, longest first. A duration of zero is in none."""
        rest, found = self.ids.copy(), []
        for bit in reversed(range(len(self._bits))):
            if magnitude := rest & self._bits[bit]:
                found.append((bit, magnitude))
                rest -= magnitude
        return found

    def _descend(self, members: BitMap64, highest_bit: int, rank: int) -> int:
        """Decide each lower bit in turn, keeping the half of the jobs that holds the rank."""
        duration = 1 << highest_bit
        for bit in reversed(range(highest_bit)):
            zeros = members - self._bits[bit]
            if rank <= (shorter := len(zeros)):
                members = zeros
            else:
                duration, rank = duration | 1 << bit, rank - shorter
                members = members & self._bits[bit] if shorter else members
        return duration

    @cached_property
    def _ceilings(self) -> tuple[list[int], list[int]]:
        """Down the magnitudes: how many jobs so far, and the most that they can add up to."""
        sizes = [len(magnitude) for _, magnitude in self._magnitudes]
        sums = (size << bit + 1 for size, (bit, _) in zip(sizes, self._magnitudes, strict=True))
        return [0, *accumulate(sizes)], [0, *accumulate(sums)]

    def _most(self, jobs: int) -> int:
        """No ``jobs`` of the durations add up to more than this."""
        sizes, sums = self._ceilings
        if (place := bisect_left(sizes, jobs)) in (0, len(sizes)):
            return sums[-1] if place else 0
        return sums[place] - (sizes[place] - jobs << self._magnitudes[place - 1][0] + 1)

    @cached_property
    def _long(self) -> tuple[int, BitMap64]:
        """A bit, and the jobs that have it or a higher one."""
        lowest, ids = len(self._bits), BitMap64()
        for bit, magnitude in self._magnitudes:
            if (len(ids) + len(magnitude)) * ONE_LONG_IN > len(self.ids):
                return bit + 1, ids
            lowest, ids = bit, ids | magnitude
        return lowest, ids

    def _total_from(self, group: BitMap64, size: int, needed: int) -> int | None:
        """The group's total, or ``None`` as soon as that is sure to be below ``needed``."""
        long_bit, long_ids = self._long
        long_jobs = group.intersection_cardinality(long_ids)
        if self._most(long_jobs) + (size - long_jobs << long_bit) < needed:
            return None
        total, members = 0, group & long_ids
        for bit in reversed(range(len(self._bits))):
            if bit < long_bit:
                members = group
                if total + (size << bit + 1) < needed:
                    return None
            total += members.intersection_cardinality(self._bits[bit]) << bit
        return total
