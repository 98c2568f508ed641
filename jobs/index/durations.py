"""Exact sums and ranks of durations, from their bit slices and without reading a job."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from heapq import heappush, heappushpop

from pyroaring import BitMap64

from jobs.index.bands import SlicedDurations
from jobs.index.intersections import Complement, Intersector
from jobs.index.memos import Memo
from jobs.index.settled import SettledDurations, older_part
from jobs.query import Counts


class Durations:
    """The durations of some jobs: the ``stored`` ones from slices, and the ``fresh`` ones by id.

    A ``group`` may hold other jobs too, and stands for those among these.
    """

    def __init__(
        self,
        sliced: SlicedDurations,
        stored: BitMap64,
        fresh: Mapping[int, int],
        memo_of: Callable[[BitMap64], Memo],
    ) -> None:
        self._memo_of = memo_of
        self._sliced, self._bits = sliced, sliced.bits
        self._stored = stored & sliced.ids
        self._fresh, self._fresh_ids = fresh, BitMap64(list(fresh))

    def __len__(self) -> int:
        return len(self._stored) + len(self._fresh)

    def total(self, group: BitMap64 | None = None) -> int:
        members, settled = self._members(group)
        stored = self._sliced.total(members) + (settled.total() if settled else 0)
        return stored + sum(self._fresh_in(group))

    def at_ranks(self, group: BitMap64 | None, ranks: Sequence[int]) -> list[int]:
        """The durations at these places in the group, from 1 for the shortest."""
        (members, settled), fresh = self._members(group), sorted(self._fresh_in(group))

        def others_below(ms: int) -> int:
            return bisect_left(fresh, ms) + (settled.below(ms) if settled else 0)

        short = self._sliced.short_among(members)
        # The bands are sparse, and so quick to meet with a large set but not with a middling one.
        long = members if isinstance(short, Complement) else members - self._sliced.short.ids
        # From the longest down. This many members lie below the ranks found so far.
        below = len(members)
        past_slices = bisect_left(fresh, 1 << len(self._bits))
        in_slices = below + others_below(1 << len(self._bits))
        found = {r: fresh[past_slices + r - in_slices - 1] for r in ranks if r > in_slices}
        wanted = sorted(set(ranks) - found.keys())
        last_short = len(short) + others_below(1 << self._sliced.short.bits)
        for low, bits, ids in self._sliced.long:
            if not wanted or wanted[-1] <= last_short:
                break
            below -= long.intersection_cardinality(ids)
            border = bisect_right(wanted, below + others_below(low))
            if inside := wanted[border:]:
                found |= self._descend(long & ids, low, bits, below, others_below, inside)
                del wanted[border:]
        if wanted:
            found |= self._descend(short, 0, self._sliced.short.bits, 0, others_below, wanted)
        return [found[rank] for rank in ranks]

    def at_least(self, group: BitMap64, ms: int) -> BitMap64:
        """The group's jobs that take so long or longer."""
        members = group & self._stored
        short, long = members & self._sliced.short.ids, members - self._sliced.short.ids
        found = BitMap64([id for id in group & self._fresh_ids if self._fresh[id] >= ms])
        if ms >> len(self._bits):
            return found
        if ms >> self._sliced.short.bits:
            members, bits = long, len(self._bits)
        else:
            members, bits, found = short, self._sliced.short.bits, found | long
        # The members agree with ms in the bits so far.
        for bit in reversed(range(bits)):
            ones = members & self._bits[bit]
            if ms >> bit & 1:
                members = ones
            elif ones:
                found |= ones
                members = members - self._bits[bit]
        return found | members

    def largest_totals(self, sizes: Counts, group: Callable[[str], BitMap64], limit: int) -> Counts:
        """The totals of some groups, which include the ``limit`` largest and any that tie.

        Most groups are ruled out by their size and their few long jobs, without being added up.
        """
        totals: Counts = {}
        largest: list[int] = []
        long_jobs = Intersector(self._stored & self._sliced.long_ids, self._stored)
        most, all_fresh = cache(self._most), sum(self._fresh.values())
        for name in sorted(sizes, key=sizes.__getitem__, reverse=True) if limit else ():
            needed, size = largest[0] if len(largest) == limit else 0, sizes[name]
            if most(size) + all_fresh < needed:
                break
            long = long_jobs.count(ids := group(name), len(ids))
            if most(long) + (size - long << self._sliced.short.bits) + all_fresh < needed:
                continue
            fresh = sum(self._fresh_in(ids))
            if (stored := self._stored_total_from(ids, needed - fresh)) is not None:
                totals[name] = stored + fresh
                (heappush if len(largest) < limit else heappushpop)(largest, totals[name])
        return totals

    def _fresh_in(self, group: BitMap64 | None) -> Iterator[int]:
        return map(
            self._fresh.__getitem__, self._fresh if group is None else group & self._fresh_ids
        )

    @cached_property
    def _long_sizes(self) -> list[int]:
        return [self._stored.intersection_cardinality(band.ids) for band in self._sliced.long]

    def _members(self, group: BitMap64 | None) -> tuple[BitMap64, SettledDurations | None]:
        """The group's stored jobs, in two parts."""
        return self._recent_and_settled if group is None else (group & self._stored, None)

    @cached_property
    def _recent_and_settled(self) -> tuple[BitMap64, SettledDurations | None]:
        if not (older := older_part(self._stored)):
            return self._stored, None
        settled = SettledDurations(self._sliced, older, self._memo_of(older))
        return self._stored - older, settled

    def _descend(
        self,
        members: BitMap64 | Complement,
        low: int,
        bits: int,
        below: int,
        others_below: Callable[[int], int],
        ranks: list[int],
    ) -> dict[int, int]:
        """The durations at these sorted ranks, which are all among the ``2 ** bits`` from ``low``.

        The ranks also count the members that lay ``below`` those, and the jobs that are no members.
        This uses up ``members``.
        """
        size, found = len(members), dict[int, int]()
        for bit in reversed(range(bits)):
            ones, middle = self._bits[bit], low | 1 << bit
            zeros = size - members.intersection_cardinality(ones)
            border = bisect_right(ranks, below + zeros + others_below(middle))
            if border == len(ranks):
                if zeros < size and bit:
                    members -= ones
                size = zeros
                continue
            if border:
                found |= self._descend(
                    members - ones, low, bit, below, others_below, ranks[:border]
                )
                ranks = ranks[border:]
            if zeros and bit:
                members &= ones
            size -= zeros
            low, below = middle, below + zeros
        return found | dict.fromkeys(ranks, low)

    def _most(self, jobs: int) -> int:
        """No ``jobs`` of the stored durations add up to more than this."""
        total = 0
        for band, size in zip(self._sliced.long, self._long_sizes, strict=True):
            total, jobs = total + 2 * band.low * min(size, jobs), max(jobs - size, 0)
        return total + (jobs << self._sliced.short.bits)

    def _stored_total_from(self, group: BitMap64, needed: int) -> int | None:
        """The total of the group's stored jobs, or ``None`` once that is sure to be too low."""
        members, short = group & self._stored, self._sliced.short
        long = members - short.ids
        high = range(short.bits, len(self._bits)) if long else ()
        total = sum(long.intersection_cardinality(self._bits[bit]) << bit for bit in high)
        size = len(members)
        for bit in reversed(range(short.bits)):
            if total + (size << bit + 1) < needed:
                return None
            total += members.intersection_cardinality(self._bits[bit]) << bit
        return total
