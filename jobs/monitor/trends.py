"""Jobs over time."""

from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from typing import get_args

from jobs.core.query import JobQuery
from jobs.core.states import JobState
from jobs.db import reading
from jobs.monitor.selection import select
from jobs.monitor.selection.querysets import checked_edges, checked_query
from jobs.monitor.values import Bucket, TimeField

_STATES = {state.value: state for state in JobState}


def get_time_span(
    field: TimeField, query: JobQuery | None = None
) -> tuple[datetime, datetime] | None:
    """The first and last time that a matching job was enqueued, or finished."""
    _check_field(field)
    with reading.snapshot():
        return select(checked_query(query)).time_span(field)


def get_span_in_seconds(field: TimeField, query: JobQuery) -> tuple[datetime, datetime] | None:
    """``get_time_span`` rounded down, which is quicker and enough for a chart's axis."""
    with reading.snapshot():
        return select(query).span_in_seconds(field)


def get_histogram(
    field: TimeField, edges: Sequence[datetime], query: JobQuery | None = None
) -> list[Bucket]:
    """Matching jobs by state, in each period between two of the ascending ``edges``."""
    _check_field(field)
    checked_edges(edges)
    query = checked_query(query)
    if len(edges) < 2:
        return []
    with reading.snapshot():
        periods = select(query).by_period(field, edges)
    return [
        Bucket(
            since, until, {state: counts[name] for name, state in _STATES.items() if name in counts}
        )
        for (since, until), counts in zip(pairwise(edges), periods, strict=True)
    ]


def _check_field(field: object) -> None:
    if field not in get_args(TimeField):
        raise ValueError('field must be "enqueued" or "finished".')
