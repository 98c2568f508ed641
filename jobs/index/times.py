"""Exact answers about times. Slices hold whole seconds, and SQL settles what falls inside one."""

from bisect import bisect_right
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from pyroaring import BitMap64

from jobs.core.query import Span
from jobs.core.times import in_zone
from jobs.db import sql
from jobs.index import slices, terms
from jobs.index.reader import IndexReader

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLION = 10**6


def split_at(reader: IndexReader, field: str, edge: datetime) -> tuple[BitMap64, BitMap64]:
    """The jobs before the edge, and those from it on."""
    edge_day = (_microseconds(edge) // _MILLION + terms.TIME_SHIFT) // terms.DAY
    days = reader.values(f"{field}_day")
    before, since = periods(reader, field, [edge], days.get(str(edge_day), terms.EMPTY))
    for day, ids in days.items():
        if int(day) < edge_day:
            before |= ids
        elif int(day) > edge_day:
            since |= ids
    return before, since


def periods(
    reader: IndexReader, field: str, edges: Sequence[datetime], ids: BitMap64
) -> list[BitMap64]:
    """The jobs before the first of the sorted edges, between each two, and from the last on."""
    edge_times = [_microseconds(edge) for edge in edges]
    split_seconds = {edge // _MILLION for edge in edge_times if edge % _MILLION}
    cuts = sorted(
        {edge // _MILLION for edge in edge_times} | {second + 1 for second in split_seconds}
    )
    sliced = reader.values(field, among=ids)
    earliest, *parts = slices.split(sliced, [cut + terms.TIME_SHIFT for cut in cuts], ids)
    found, need_exact_time = [earliest, *(BitMap64() for _ in edge_times)], BitMap64()
    for second, part in zip(cuts, parts, strict=True):
        if second in split_seconds:
            need_exact_time |= part
        else:
            found[bisect_right(edge_times, second * _MILLION)] |= part
    for id, time in _exact_times(field, need_exact_time).items():
        found[bisect_right(edge_times, _microseconds(time))].add(id)
    return found


def span(reader: IndexReader, field: str, ids: BitMap64) -> Span | None:
    """The first and last time of these jobs."""
    ends = slices.extremes(reader.values(field, among=ids), ids)
    times = _exact_times(field, terms.union(ends)).values()
    return (min(times), max(times)) if times else None


def span_in_seconds(reader: IndexReader, field: str, ids: BitMap64) -> Span | None:
    """The same, rounded down. Unlike ``span``, this reads no job."""
    seconds = slices.bounds(reader.values(field, among=ids), ids)
    return (_time_of(seconds[0]), _time_of(seconds[1])) if seconds else None


def _exact_times(field: str, ids: BitMap64) -> dict[int, datetime]:
    if not ids:
        return {}
    column = sql.time_as_text(f"{field}_at")
    rows = sql.fetch_unscoped(
        f"SELECT id, {column} FROM backwave_job WHERE {sql.among_ids('id', ids)}"
    )
    aware = sql.time_zone_setter()
    return {id: aware(time) for id, time in rows if time}


def _time_of(seconds: int) -> datetime:
    time = _EPOCH + timedelta(seconds=seconds - terms.TIME_SHIFT)
    return sql.time_zone_setter()(time.replace(tzinfo=sql.stored_time_zone()))


def _microseconds(time: datetime) -> int:
    zone = sql.stored_time_zone()
    offset = zone.utcoffset(in_zone(time, zone)) or timedelta(0)
    return (time - _EPOCH + offset) // timedelta(microseconds=1)
