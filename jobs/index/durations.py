"""Exact sums and ranks of durations, from their bit slices and without reading a job."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from heapq import heappush, heappushpop

from pyroaring import BitMap64

from jobs.index.intersections import Intersector
from jobs.query import Counts

# At most one job in this many is long. The high bits' slices are sparse, and so slow to intersect
# with a large set, but only the long jobs need them.
ONE_LONG_IN = 24


class Durations:
    """One duration of each of the jobs ``ids``. ``bits[n]`` holds those with bit ``n`` set.

    The slices may hold other jobs too. So may a ``group``, which stands for those among ``ids``.
    """

    def __init__(self, ids: BitMap64, bits: Sequence[BitMap64]) -> None:
        self.ids = ids
        self._bits = bits

    def total(self, group: BitMap64 | None = None) -> int:
        count = (self.ids if group is None else group & self.ids).intersection_cardinality
        return sum(count(ones) << bit for bit, ones in enumerate(self._bits))

    def at_ranks(self, group: BitMap64 | None, ranks: Sequence[int]) -> list[int]:
        """The durations at these places in the group, from 1 for the shortest."""
        (short, long), wanted = self._short_and_long(group), sorted(set(ranks))
        border = bisect_right(wanted, len(short))
        found = [
            *self._descend(short, self._long_bit, wanted[:border]),
            *self._descend(long, len(self._bits), [rank - len(short) for rank in wanted[border:]]),
        ]
        return [found[wanted.index(rank)] for rank in ranks]

    def largest_totals(self, sizes: Counts, group: Callable[[str], BitMap64], limit: int) -> Counts:
        """The totals of some groups, which include the ``limit`` largest and any that tie.

        Most groups are ruled out by their size and their few long jobs, without being added up.
        """
        totals: Counts = {}
        largest: list[int] = []
        most, long_jobs = cache(self._most), Intersector(self._tail[-1][1], self.ids)
        for name in sorted(sizes, key=sizes.__getitem__, reverse=True) if limit else ():
            needed, size = largest[0] if len(largest) == limit else 0, sizes[name]
            if most(size) < needed:
                break
            long = long_jobs.count(ids := group(name), len(ids))
            if most(long) + (size - long << self._long_bit) < needed:
                continue
            if (total := self._total_from(ids, needed)) is not None:
                totals[name] = total
                (heappush if len(largest) < limit else heappushpop)(largest, total)
        return totals

    @cached_property
    def _tail(self) -> list[tuple[int, BitMap64]]:
        """Bits from the top down, each with the jobs that have it or a higher one."""
        tail = [(len(self._bits), BitMap64())]
        for bit in reversed(range(len(self._bits))):
            longer = tail[-1][1]
            more = self.ids.intersection_cardinality(self._bits[bit])
            if (len(longer) + more) * ONE_LONG_IN > len(self.ids):
                break
            tail.append((bit, longer | self.ids & self._bits[bit]))
        return tail

    @cached_property
    def _long_bit(self) -> int:
        return self._tail[-1][0]

    @cached_property
    def _short(self) -> BitMap64:
        return self.ids - self._tail[-1][1]

    def _short_and_long(self, group: BitMap64 | None) -> tuple[BitMap64, BitMap64]:
        if group is None:
            return self._short, self._tail[-1][1]
        return group & self._short, (group - self._short) & self.ids

    def _descend(self, members: BitMap64, bits: int, ranks: list[int]) -> Iterator[int]:
        """The low ``bits`` of the durations at these sorted ranks. Their other bits agree."""
        low = 0
        for bit in reversed(range(bits if ranks else 0)):
            ones = self._bits[bit]
            zeros = members.difference_cardinality(ones)
            border = bisect_right(ranks, zeros)
            if border == len(ranks):
                members = members - ones if zeros < len(members) else members
                continue
            if border:
                yield from (
                    low | rest for rest in self._descend(members - ones, bit, ranks[:border])
                )
            members = members & ones if zeros else members
            low, ranks = low | 1 << bit, [rank - zeros for rank in ranks[border:]]
        yield from (low for _ in ranks)

    def _most(self, jobs: int) -> int:
        """No ``jobs`` of the durations add up to more than this."""
        reached = bisect_left(self._tail, jobs, key=lambda step: len(step[1]))
        total = counted = 0
        for bit, longer in self._tail[1:reached]:
            total, counted = total + (len(longer) - counted << bit + 1), len(longer)
        return total + (jobs - counted << self._tail[max(reached, 1) - 1][0])

    def _high_total(self, long: BitMap64) -> int:
        high = range(self._long_bit, len(self._bits)) if long else ()
        return sum(long.intersection_cardinality(self._bits[bit]) << bit for bit in high)

    def _total_from(self, group: BitMap64, needed: int) -> int | None:
        """The group's total, or ``None`` as soon as that is sure to be below ``needed``."""
        members = group & self.ids
        total = self._high_total(members - self._short)
        for bit in reversed(range(self._long_bit)):
            if total + (len(members) << bit + 1) < needed:
                return None
            total += members.intersection_cardinality(self._bits[bit]) << bit
        return total
