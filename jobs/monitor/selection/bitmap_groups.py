"""A selection's tags, counted per value of a field, from bitmaps."""

from bisect import insort
from collections.abc import Callable

from pyroaring import BitMap64

from jobs.core.query import Counts
from jobs.core.tags import JobTag
from jobs.index.reader import IndexReader
from jobs.index.terms import Values
from jobs.monitor.selection.protocol import Ranking, ValueTest


class BitmapGroups:
    def __init__(
        self, reader: IndexReader, ids: BitMap64, groups: Values, by_value: Callable[[str], Counts]
    ) -> None:
        self._reader, self._ids, self._by_value = reader, ids, by_value
        self._members = {group: found for group, jobs in groups.items() if (found := ids & jobs)}
        self.sizes = {group: len(members) for group, members in self._members.items()}
        self._rankings: dict[str, Ranking] = {}

    def tagged(self, group: str, tag: JobTag) -> int:
        having = self._reader.having("tag", tag.value, tag.key or "", self._ids)
        return self._members[group].intersection_cardinality(having)

    def top_values(
        self, group: str, key: str, limit: int, min_count: int, keep: ValueTest
    ) -> Ranking:
        if key not in self._rankings:
            self._rankings[key] = sorted((-n, value) for value, n in self._by_value(key).items())
        having = self._reader.values("tag", key, self._ids)
        best: Ranking = []
        for minus_in_all, value in self._rankings[key]:
            # A value's count in one group is at most its count in all.
            if -minus_in_all < min_count:
                break
            count = self._members[group].intersection_cardinality(having[value])
            if count >= min_count and keep(value, count):
                insort(best, (-count, value))
                if len(best) >= limit:
                    min_count = -best[limit - 1][0]
        return best[:limit]
