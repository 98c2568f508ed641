"""The times and durations in the index, as of one snapshot."""

from bisect import bisect_right
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import partial, reduce
from operator import ior, or_

from pyroaring import BitMap64

from jobs import db
from jobs.db import sql
from jobs.index import slices, terms
from jobs.index.bands import SlicedDurations
from jobs.index.durations import Durations
from jobs.index.last_fold import LastFold
from jobs.index.memos import Memo
from jobs.query import Span

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLION = 10**6
# For how many consecutive days the jobs before and after each are kept.
KEPT_DAYS = 4


class SliceReader:
    def __init__(self, last_fold: LastFold, logged_jobs: terms.JobRows) -> None:
        self._last_fold, self._logged, self._logged_jobs = last_fold, last_fold.logged, logged_jobs
        self._splits: dict[tuple[str, int], list[BitMap64]] = {}

    def with_number(self, field: str, ids: BitMap64) -> BitMap64:
        """Those of these jobs for which a sliced field is set."""
        found = ids & slices.with_number(self._last_fold.decoded((field, ""), ids).bitmaps)
        found -= self._logged
        found.update(self._logged_jobs.numbers(field, ids))
        return found

    def split_at(self, field: str, edge: datetime) -> list[BitMap64]:
        """The jobs before the edge, and those from it on."""
        name = (field, _microseconds(edge))
        if name not in self._splits:
            day = (name[1] // _MILLION + terms.TIME_SHIFT) // terms.DAY
            days = self._last_fold.decoded((f"{field}_day", ""), None)
            around = partial(_around, days.bitmaps, day)
            earlier, later = days.derived.get(("around", day % KEPT_DAYS), around, day)
            unsure = days.bitmaps.get(str(day), terms.EMPTY) | self._logged
            before, since = self.periods(field, [edge], unsure)
            self._splits[name] = [(earlier - self._logged) | before, (later - self._logged) | since]
        return self._splits[name]

    def periods(self, field: str, edges: Sequence[datetime], ids: BitMap64) -> list[BitMap64]:
        """The jobs before the first of the sorted edges, between each two, and from the last on."""
        edge_times = [_microseconds(edge) for edge in edges]
        # Slices hold whole seconds. Where an edge falls inside one, exact times come from SQL.
        split_seconds = {edge // _MILLION for edge in edge_times if edge % _MILLION}
        cuts = sorted(
            {edge // _MILLION for edge in edge_times} | {second + 1 for second in split_seconds}
        )
        earliest, *parts = self.split(field, [cut + terms.TIME_SHIFT for cut in cuts], ids)
        periods, need_exact_time = [earliest, *(BitMap64() for _ in edge_times)], BitMap64()
        for second, part in zip(cuts, parts, strict=True):
            if second in split_seconds:
                need_exact_time |= part
            else:
                periods[bisect_right(edge_times, second * _MILLION)] |= part
        for id, time in _times(field, need_exact_time).items():
            periods[bisect_right(edge_times, _microseconds(time))].add(id)
        return periods

    def split(self, field: str, cuts: Sequence[int], ids: BitMap64) -> list[BitMap64]:
        """``slices.split`` for a sliced field."""
        stored, fresh = self._slices(field, folded := ids - self._logged)
        old = slices.split(stored, cuts, folded)
        return list(map(ior, old, slices.split(fresh, cuts, ids & self._logged)))

    def durations(self, field: str, ids: BitMap64) -> Durations:
        """Those of these jobs. Any that has none is left out."""
        stored = self._last_fold.decoded((field, ""), ids)
        sliced = stored.derived.get("durations", partial(SlicedDurations, stored.bitmaps))

        def memo_of(jobs: BitMap64) -> Memo:
            return self._last_fold.memo(jobs).get(("durations", field), Memo)

        return Durations(sliced, ids - self._logged, self._logged_jobs.numbers(field, ids), memo_of)

    def span(self, field: str, ids: BitMap64) -> Span | None:
        """The first and last time. Slices find the jobs of those seconds, and SQL their times."""
        stored, fresh = self._slices(field, ids)
        ends = [*slices.extremes(stored, ids - self._logged), *slices.extremes(fresh, ids)]
        times = _times(field, reduce(or_, ends, terms.EMPTY)).values()
        return (min(times), max(times)) if times else None

    def span_in_seconds(self, field: str, ids: BitMap64) -> Span | None:
        """The first and last time, rounded down. Unlike ``span``, this reads no job."""
        stored, _ = self._slices(field, folded := ids - self._logged)
        seconds = [*slices.bounds(stored, folded), *self._logged_jobs.numbers(field, ids).values()]
        return (_time_of(min(seconds)), _time_of(max(seconds))) if seconds else None

    def _slices(self, field: str, among: BitMap64) -> tuple[slices.Slices, slices.Slices]:
        """The stored slices and those of the logged jobs. Merging them would copy most slices."""
        return self._last_fold.decoded((field, ""), among).bitmaps, self._logged_jobs.bitmaps(field)


def _around(days: terms.Values, day: int) -> tuple[BitMap64, BitMap64]:
    """The jobs of the days before this one, and those of the days after it."""
    earlier = (ids for each, ids in days.items() if int(each) < day)
    later = (ids for each, ids in days.items() if int(each) > day)
    return reduce(ior, earlier, BitMap64()), reduce(ior, later, BitMap64())


def _times(field: str, ids: BitMap64) -> dict[int, datetime]:
    if not ids:
        return {}
    column = sql.time_as_text(f"{field}_at")
    rows = sql.fetch(f"SELECT id, {column} FROM backwave_job WHERE {sql.among_ids('id', ids)}")
    aware = sql.time_zone_setter()
    return {id: aware(time) for id, time in rows if time}


def _time_of(seconds: int) -> datetime:
    time = _EPOCH + timedelta(seconds=seconds - terms.TIME_SHIFT)
    return sql.time_zone_setter()(time if db.is_postgres() else time.replace(tzinfo=None))


def _microseconds(time: datetime) -> int:
    if not db.is_postgres():
        # SQLite stores and compares times as the local time of the connection's time zone.
        time = time.astimezone(db.connection().timezone).replace(tzinfo=UTC)
    return (time - _EPOCH) // timedelta(microseconds=1)
