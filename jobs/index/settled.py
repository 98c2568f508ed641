"""The durations of a set's older jobs. They seldom change, so what is counted of them is kept."""

from pyroaring import BitMap64

from jobs.index import terms
from jobs.index.bands import SlicedDurations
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
    """``memo`` is that of exactly these ``ids``."""

    def __init__(self, sliced: SlicedDurations, ids: BitMap64, memo: Memo) -> None:
        self._sliced, self._ids, self._memo = sliced, ids, memo
        # For each bit, the last prefix that was asked for and its jobs.
        self._path: dict[int, tuple[int, BitMap64 | Complement]] = {}

    def total(self) -> int:
        return self._memo.get("total", lambda: self._sliced.total(self._ids))

    def below(self, ms: int) -> int:
        """How many take less than this. It is quickest when asked bit by bit, from the highest."""
        return self._memo.get(ms, lambda: self._count_below(ms)) if ms else 0

    def _count_below(self, ms: int) -> int:
        if ms >> len(self._sliced.bits):
            return len(self._ids)
        bit = (ms & -ms).bit_length() - 1
        if ms == 1 << bit and bit >= self._sliced.short.bits:
            return self.below(2 * ms) - len(self._with_prefix(1, bit))
        ones = self._with_prefix(ms >> bit + 1, bit + 1).intersection_cardinality
        return self.below(ms + (1 << bit)) - ones(self._sliced.bits[bit])

    def _with_prefix(self, prefix: int, bit: int) -> BitMap64 | Complement:
        """The jobs whose duration, shifted right by ``bit``, is ``prefix``."""
        if bit not in self._path or self._path[bit][0] != prefix:
            self._path[bit] = prefix, self._find(prefix, bit)
        return self._path[bit][1]

    def _find(self, prefix: int, bit: int) -> BitMap64 | Complement:
        if prefix == 0 and bit == self._sliced.short.bits:
            return self._sliced.short_among(self._ids)
        if prefix == 1 and bit >= self._sliced.short.bits:
            return self._ids & next(band.ids for band in self._sliced.long if band.bits == bit)
        wider, ones = self._with_prefix(prefix >> 1, bit + 1), self._sliced.bits[bit]
        return wider & ones if prefix & 1 else wider - ones
