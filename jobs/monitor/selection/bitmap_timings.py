"""A selection's timings per value, from bit slices."""

from collections.abc import Collection, Mapping, Sequence

from pyroaring import BitMap64

from jobs.core.query import Counts
from jobs.index import slices
from jobs.index.durations import Durations
from jobs.index.reader import IndexReader
from jobs.index.terms import Values
from jobs.monitor.selection.protocol import UNTIMED, Place
from jobs.monitor.values import Measure


class BitmapTimedGroups:
    def __init__(self, reader: IndexReader, ids: BitMap64, groups: Values, sizes: Counts) -> None:
        self.sizes = sizes
        self._reader, self._ids, self._groups = reader, ids, groups

    def worker_ms(self, values: Collection[str]) -> Counts:
        total = self._durations("worker_ms").total
        return {value: total(self._groups[value]) for value in values}

    def most_worker_ms(self, limit: int) -> Counts:
        return self._durations("worker_ms").largest_totals(self._groups, self.sizes, limit)

    def largest_at_rank(self, measure: Measure, ranks: Counts, limit: int) -> Counts:
        return self._durations(measure).largest_at_rank(self._groups, self.sizes, ranks, limit)

    def at_ranks(
        self, measure: Measure, ranks: Mapping[str, Sequence[int]]
    ) -> dict[str, list[int]]:
        at_ranks = self._durations(measure).at_ranks
        return {value: at_ranks(self._groups[value], wanted) for value, wanted in ranks.items()}

    def _durations(self, field: str) -> Durations:
        return Durations(self._reader.values(field, among=self._ids), self._ids)


def longest(sliced: slices.Slices, ids: BitMap64, limit: int, before: Place | None) -> list[int]:
    """``Selection.longest`` for these jobs."""

    def around(ms: int, among: BitMap64) -> list[BitMap64]:
        """The jobs that are shorter, as long and longer."""
        shorter, equal, longer = slices.split(sliced, [ms, ms + 1], among)
        untimed = among - shorter - equal - longer
        return [shorter, untimed, longer] if ms == UNTIMED else [shorter | untimed, equal, longer]

    if before:
        shorter, equal, _ = around(before.ms, ids)
        equal.remove_range(before.id, 2**63)
        ids = shorter | equal
    durations, last = Durations(sliced, ids), UNTIMED
    if (timed := len(durations.ids)) >= limit:
        (last,) = durations.at_ranks(ids, [timed - limit + 1])
    _, equal, longer = around(last, ids)
    return [*longer, *equal[max(len(equal) - (limit - len(longer)), 0) :]] if equal else [*longer]
