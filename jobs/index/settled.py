"""The durations of a set's older jobs. They seldom change, so what is counted of them is kept."""

from collections.abc import Sequence

from pyroaring import BitMap64

from jobs.index import terms
from jobs.index.intersections import Complement
from jobs.index.memos import Memo


def older_part(ids: BitMap64) -> BitMap64:
    """Those before the last two blocks."""
    older = ids | terms.EMPTY
    if ids:
        first_recent = max(ids.max() // terms.BLOCK_SIZE - 1, 0) * terms.BLOCK_SIZE
        older.remove_range(first_recent, ids.max() + 1)
    return older


class SettledDurations:
    """``bits[n]`` holds the jobs with bit ``n`` set, and ``memo`` is that of exactly ``ids``."""

    def __init__(self, bits: Sequence[BitMap64], ids: BitMap64 | Complement, memo: Memo) -> None:
        self._bits, self._memo = bits, memo
        self._by_prefix = {(0, len(bits)): ids}

    def total(self) -> int:
        def add_up() -> int:
            count = self._with_prefix(0, len(self._bits)).intersection_cardinality
            return sum(count(ones) << bit for bit, ones in enumerate(self._bits))

        return self._memo.get("total", add_up)

    def below(self, ms: int) -> int:
        """How many take less than this. It is quickest when asked bit by bit, from the highest."""
        return self._memo.get(ms, lambda: self._count_below(ms)) if ms else 0

    def _count_below(self, ms: int) -> int:
        if ms >> len(self._bits):
            return len(self._with_prefix(0, len(self._bits)))
        bit = (ms & -ms).bit_length() - 1
        members = self._with_prefix(ms >> bit + 1, bit + 1)
        zeros = len(members) - members.intersection_cardinality(self._bits[bit])
        return self.below(ms - (1 << bit)) + zeros

    def _with_prefix(self, prefix: int, bit: int) -> BitMap64 | Complement:
        """The jobs whose duration, shifted right by ``bit``, is ``prefix``."""
        if (prefix, bit) not in self._by_prefix:
            wider, ones = self._with_prefix(prefix >> 1, bit + 1), self._bits[bit]
            self._by_prefix[prefix, bit] = wider & ones if prefix & 1 else wider - ones
        return self._by_prefix[prefix, bit]
