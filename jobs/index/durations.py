"""Exact sums and ranks of durations, from their bit slices and without reading a job."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from functools import cached_property
from heapq import heappush, heappushpop

from pyroaring import BitMap64

from jobs.core.query import Counts
from jobs.index import slices


class Durations:
    """Those of the jobs ``ids``. A ``group`` may hold other jobs too, which are left out."""

    def __init__(self, sliced: slices.Slices, ids: BitMap64) -> None:
        self.ids = ids & slices.with_number(sliced)
        self._bits = slices.bits_of(sliced)

    def total(self, group: BitMap64) -> int:
        count = (group & self.ids).intersection_cardinality
        return sum(count(ones) << bit for bit, ones in enumerate(self._bits))

    def largest_totals(self, groups: Mapping[str, BitMap64], sizes: Counts, limit: int) -> Counts:
        """The totals of some groups, which include the ``limit`` largest and any that tie."""
        totals: Counts = {}
        largest: list[int] = []
        for name in sorted(sizes, key=sizes.__getitem__, reverse=True) if limit else ():
            needed = largest[0] if len(largest) == limit else 0
            if self._may_reach(groups[name], sizes[name], needed):
                totals[name] = self.total(groups[name])
                (heappush if len(largest) < limit else heappushpop)(largest, totals[name])
        return totals

    def largest_at_rank(
        self, groups: Mapping[str, BitMap64], sizes: Counts, ranks: Counts, limit: int
    ) -> Counts:
        """Some groups' durations at their rank: the ``limit`` largest, and any that tie."""
        below = {name: sizes[name] for name in ranks}
        for _, ids in self._by_highest_bit:
            below = {
                name: n - groups[name].intersection_cardinality(ids) for name, n in below.items()
            }
            if len(reached := {name: r for name, r in ranks.items() if r > below[name]}) >= limit:
                ranks = reached
                break
        return {name: self.at_ranks(groups[name], [rank])[0] for name, rank in ranks.items()}

    def at_ranks(self, group: BitMap64, ranks: Sequence[int]) -> list[int]:
        """The durations at these places in the group, from 1 for the shortest."""
        wanted, found = sorted(set(ranks)), dict[int, int]()
        below = group.intersection_cardinality(self.ids)
        for bit, ids in self._by_highest_bit:
            below -= group.intersection_cardinality(ids)
            if inside := wanted[bisect_right(wanted, below) :]:
                found |= self._descend(group & ids, 1 << bit, bit, below, inside)
                del wanted[-len(inside) :]
                if not wanted:
                    break
        return [found.get(rank, 0) for rank in ranks]

    @cached_property
    def _by_highest_bit(self) -> list[tuple[int, BitMap64]]:
        """The jobs in classes from one power of two to the next, longest first. Zero is in none."""
        classes, rest = [], self.ids
        for bit, ones in reversed([*enumerate(self._bits)]):
            if ids := rest & ones:
                classes.append((bit, ids))
                rest = rest - ones
        return classes

    def _may_reach(self, group: BitMap64, size: int, needed: int) -> bool:
        """Most groups are ruled out by their size and their few long jobs."""
        longer = 0
        for bit, ids in self._by_highest_bit:
            if longer + (size << bit + 1) < needed:
                return False
            count = group.intersection_cardinality(ids)
            longer, size = longer + (count << bit + 1), size - count
        return longer >= needed

    def _descend(
        self, members: BitMap64, low: int, bits: int, below: int, ranks: list[int]
    ) -> dict[int, int]:
        """The durations at these sorted ranks, which are all among the ``2 ** bits`` from ``low``.

        The ranks also count the ``below`` jobs that are shorter than every member.
        """
        for bit in reversed(range(bits)):
            longer = members & self._bits[bit]
            middle = below + len(members) - len(longer)
            if ranks[-1] <= middle:
                members -= longer
                continue
            if border := bisect_right(ranks, middle):
                shorter = self._descend(members - longer, low, bit, below, ranks[:border])
                return shorter | self._descend(longer, low | 1 << bit, bit, middle, ranks[border:])
            members, low, below = longer, low | 1 << bit, middle
        return dict.fromkeys(ranks, low)
