"""The jobs that a query selects, counted in plain SQL or from the facet index."""

from jobs.core.query import JobQuery
from jobs.index import cache
from jobs.index.reader import current_reader
from jobs.monitor.selection.bitmaps import BitmapSelection
from jobs.monitor.selection.plain import SqlSelection
from jobs.monitor.selection.protocol import Selection, TimedGroups
from jobs.monitor.selection.querysets import with_timings
from jobs.monitor.values import Grouping


def select(query: JobQuery) -> Selection:
    """The query's jobs: on bitmaps if the index is usable, else on SQL. Only inside a snapshot."""
    reader = current_reader()
    return BitmapSelection(query, reader) if reader else SqlSelection(query)


def select_timed(query: JobQuery, group: Grouping | None) -> TimedGroups:
    """The query's jobs that have timings: per value of a field or of a tag key, or all as one."""
    return select(with_timings(query)).timed(group)


def free_memory() -> None:
    """Drop this process's copy of the index. A later read loads it again."""
    cache.clear()
