"""A selection's counts per failure group and per job type, from bitmaps."""

from bisect import insort
from collections.abc import Callable, Collection
from functools import partial, reduce
from operator import ior

from pyroaring import BitMap64

from jobs.index.intersections import Intersector
from jobs.index.memos import Memo
from jobs.index.reader import IndexReader
from jobs.index.terms import Values
from jobs.monitor.selection.protocol import FailureKey, Ranking, ValueTest
from jobs.query import Counts
from jobs.tags import JobTag

# This many values of a ranking are tested together, to skip them all in one intersection.
VALUES_PER_SKIP = 12


class BitmapFailureCounts:
    def __init__(
        self,
        reader: IndexReader,
        jobs: Intersector,
        members: dict[FailureKey, BitMap64],
        by_value: Callable[[str], Counts],
    ) -> None:
        self._reader = reader
        self._jobs = jobs
        self._members = members
        self._by_value = by_value
        self._memos: dict[FailureKey, Memo] = {}
        self._intersectors: dict[FailureKey, Intersector] = {}
        self._rankings: dict[str, _RankedValues] = {}

    def sizes(self) -> dict[FailureKey, int]:
        return {group: len(ids) for group, ids in self._members.items()}

    def memo(self, group: FailureKey) -> Memo:
        if group not in self._memos:
            self._memos[group] = self._reader.last_fold.memo(self._members[group])
        return self._memos[group]

    def top_values(
        self, group: FailureKey, key: str, limit: int, min_count: int, keep: ValueTest
    ) -> Ranking:
        if key not in self._rankings:
            bitmaps = self._reader.values("tag", key, self._jobs.ids)
            self._rankings[key] = _RankedValues(self._jobs, self._by_value(key), bitmaps)
        if group not in self._intersectors:
            self._intersectors[group] = Intersector(self._members[group], self._jobs.ids)
        values, count_in_group = self._rankings[key], self._intersectors[group].count
        best: Ranking = []
        place = 0
        # A value's count in one group is at most its count in all, so the search can stop early.
        while place < len(values.order) and -values.order[place][0] >= min_count:
            if (
                place
                and not place % VALUES_PER_SKIP
                and count_in_group(*values.having(place, VALUES_PER_SKIP)) < min_count
            ):
                place += VALUES_PER_SKIP
                continue
            count, value = count_in_group(*values.having(place, 1)), values.order[place][1]
            place += 1
            if count >= min_count and keep(value, count):
                insort(best, (-count, value))
                if len(best) >= limit:
                    min_count = -best[limit - 1][0]
        return best[:limit]


class _RankedValues:
    """A key's values among the selected jobs, most common first."""

    def __init__(self, jobs: Intersector, counts: Counts, bitmaps: Values) -> None:
        self.order: Ranking = sorted((-count, value) for value, count in counts.items())
        self._jobs, self._bitmaps = jobs, bitmaps
        self._found: dict[tuple[int, int], tuple[BitMap64, int]] = {}

    def having(self, start: int, length: int) -> tuple[BitMap64, int]:
        """The jobs with any value of ``order[start : start + length]``, and their number."""
        if (start, length) not in self._found:
            values = self.order[start : start + length]
            ids = reduce(ior, (self._jobs.overlap(self._bitmaps[value]) for _, value in values))
            self._found[start, length] = ids, len(ids)
        return self._found[start, length]


class BitmapTypeCounts:
    """Counts a type and tag only when asked, since most tags are ruled out after a few types."""

    def __init__(
        self, reader: IndexReader, ids: BitMap64, memo: Memo, wire_names: Collection[str]
    ) -> None:
        self._reader, self._ids, self._memo = reader, ids, memo
        self._members: dict[str, BitMap64] = {}
        sizes = {name: memo.get(("type", name), partial(self._size, name)) for name in wire_names}
        self.sizes = {name: size for name, size in sizes.items() if size}

    def tagged(self, wire_name: str, tag: JobTag) -> int:
        def count() -> int:
            having = self._reader.having("tag", tag.value, tag.key or "", self._ids)
            return self._of_type(wire_name).intersection_cardinality(having)

        return self._memo.get(("tagged", wire_name, tag.key, tag.value), count)

    def _size(self, wire_name: str) -> int:
        return len(self._of_type(wire_name))

    def _of_type(self, wire_name: str) -> BitMap64:
        if wire_name not in self._members:
            having = self._reader.having("wire_name", wire_name, among=self._ids)
            self._members[wire_name] = self._ids & having
        return self._members[wire_name]
