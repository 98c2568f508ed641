"""Jobs over time, and outcomes per value of a key."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from heapq import nsmallest
from itertools import pairwise
from typing import get_args

from jobs.db import reading
from jobs.monitor.selection import select
from jobs.monitor.selection.querysets import checked_facet_key, checked_limit, checked_query
from jobs.monitor.snapshots import BreakdownRow, Bucket, TimeField
from jobs.query import Counts, JobQuery, JobState, check_aware


def get_time_span(
    field: TimeField, query: JobQuery | None = None
) -> tuple[datetime, datetime] | None:
    """The first and last time that a matching job was enqueued, or finished."""
    _check_field(field)
    with reading.snapshot():
        return select(checked_query(query)).time_span(field)


def get_histogram(
    field: TimeField, edges: Sequence[datetime], query: JobQuery | None = None
) -> list[Bucket]:
    """Matching jobs by state, in each period between two of the ascending ``edges``."""
    _check_field(field)
    for edge in edges:
        check_aware(edge, "An edge")
    # In UTC, because Python compares two times of one zone by their local time.
    if any(a.astimezone(UTC) > b.astimezone(UTC) for a, b in pairwise(edges)):
        raise ValueError("edges must rise.")
    query = checked_query(query)
    if len(edges) < 2:
        return []
    with reading.snapshot():
        periods = select(query).by_period(field, edges)
    return [
        Bucket(since, until, {JobState(state): jobs for state, jobs in counts.items()})
        for (since, until), counts in zip(pairwise(edges), periods, strict=True)
    ]


def get_breakdown(
    key: str, query: JobQuery | None = None, *, limit: int = 10
) -> list[BreakdownRow]:
    """Outcomes per value of ``key``: most dead letters first, then most jobs."""
    key, query, limit = checked_facet_key(key), checked_query(query), checked_limit(limit)

    def in_state(state: JobState, among: Collection[str] | None = None) -> Counts:
        if query.state not in (None, state):
            return {}
        return select(replace(query, state=state)).by_value(key, among)

    with reading.snapshot():
        dead = in_state(JobState.DEAD_LETTERED)
        # With enough values among the dead letters, only the top ones need their other counts.
        fewest = sorted(dead.values())[-limit] if 0 < limit <= len(dead) else 0
        leaders = [value for value, count in dead.items() if count >= fewest] if fewest else None
        jobs = select(query).by_value(key, leaders)
        shown = nsmallest(limit, jobs, key=lambda value: (-dead.get(value, 0), -jobs[value], value))
        succeeded = in_state(JobState.SUCCEEDED, shown)
    return [BreakdownRow(v, jobs[v], succeeded.get(v, 0), dead.get(v, 0)) for v in shown]


def _check_field(field: object) -> None:
    if field not in get_args(TimeField):
        raise ValueError('field must be "enqueued" or "finished".')
