"""A selection's timings per value, from bit slices."""

from collections.abc import Callable, Collection, Mapping, Sequence

from pyroaring import BitMap64

from jobs.index.durations import Durations
from jobs.index.reader import IndexReader
from jobs.monitor.selection.protocol import ALL, UNTIMED, Place
from jobs.monitor.snapshots import Measure
from jobs.query import Counts

DurationsOf = Callable[[str], Durations]
"""The selected jobs' durations, by the name of their field."""


class BitmapTimedGroups:
    def __init__(
        self, durations: DurationsOf, sizes: Counts, having: Callable[[str], BitMap64]
    ) -> None:
        self.sizes = sizes
        self._durations = durations
        self._having = having

    def worker_ms(self, values: Collection[str]) -> Counts:
        return {value: self._durations("worker_ms").total(self._group(value)) for value in values}

    def most_worker_ms(self, limit: int) -> Counts:
        if len(self.sizes) <= limit:
            return self.worker_ms(self.sizes)
        return self._durations("worker_ms").largest_totals(self.sizes, self._having, limit)

    def at_ranks(
        self, measure: Measure, ranks: Mapping[str, Sequence[int]]
    ) -> dict[str, list[int]]:
        return {
            value: self._durations(measure).at_ranks(self._group(value), wanted)
            for value, wanted in ranks.items()
        }

    def _group(self, value: str) -> BitMap64 | None:
        return None if value == ALL else self._having(value)


def slowest(reader: IndexReader, ids: BitMap64, limit: int, before: Place | None) -> list[int]:
    """``Selection.slowest`` for these jobs."""

    def around(run_ms: int, among: BitMap64) -> list[BitMap64]:
        """The jobs that are quicker, as slow and slower."""
        quicker, equal, slower = reader.sliced.split("run_ms", [run_ms, run_ms + 1], among)
        untimed = among - quicker - equal - slower
        return (
            [quicker, untimed, slower] if run_ms == UNTIMED else [quicker | untimed, equal, slower]
        )

    if before:
        quicker, equal, _ = around(before.run_ms, ids)
        equal.remove_range(before.id, 2**63)
        ids = quicker | equal
    durations, last = reader.sliced.durations("run_ms", ids), UNTIMED
    if (timed := len(durations)) >= limit:
        (last,) = durations.at_ranks(None, [timed - limit + 1])
    _, equal, slower = around(last, ids)
    return [*slower, *equal[max(len(equal) - (limit - len(slower)), 0) :]] if equal else [*slower]
