"""Exact percentiles and worker time: of a query's jobs, and per value of a key or a field."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from heapq import nsmallest

from jobs.core.field_types import MAX_JOB_ID
from jobs.core.fields import FACETS
from jobs.core.query import Counts, JobQuery
from jobs.db import reading
from jobs.models import Backfill, Job
from jobs.monitor.breakdown import MIN_JOBS
from jobs.monitor.selection import select, select_timed
from jobs.monitor.selection.protocol import ALL, TimedGroups
from jobs.monitor.selection.querysets import checked_facet_key, checked_limit, checked_query
from jobs.monitor.values import Dimension, Grouping, Measure, Percentiles, Timings

PERCENTS = {"p50": 50, "p95": 95, "p99": 99, "max": 100}
MEASURES: dict[str, Measure] = {"run": "run_ms", "wait": "wait_ms"}
ORDERS = ("worker_ms", "jobs", *(f"{measure}_{p}" for measure in MEASURES for p in PERCENTS))

_NOTHING = Percentiles(None, None, None, None)


@dataclass(frozen=True, slots=True)
class TimingsPage:
    rows: list[Timings]
    total: int
    """How many values there are, on all pages."""


def get_timings(query: JobQuery | None = None) -> Timings:
    """Of the query's jobs that have an attempt which ran to an outcome."""
    with reading.snapshot():
        jobs = select_timed(checked_query(query), None)
        if not jobs.sizes:
            return Timings(None, 0, 0, _NOTHING, _NOTHING)
        (found,) = _timings(jobs, jobs.worker_ms([ALL]))
    return Timings(None, found.jobs, found.worker_ms, found.run, found.wait)


def get_tag_timings(key: str, query: JobQuery | None = None, *, limit: int = 20) -> list[Timings]:
    """Per value of ``key``, or per label for ``""``: most worker time first."""
    return get_timings_page(("tag", checked_facet_key(key)), query, limit=limit).rows


def get_field_timings(
    dimension: Dimension, query: JobQuery | None = None, *, limit: int = 20
) -> list[Timings]:
    """Per value of a field, such as the wire name or the release: most worker time first."""
    if dimension not in list(FACETS):
        raise ValueError(f"dimension must be one of {', '.join(FACETS)}.")
    return get_timings_page((dimension, ""), query, limit=limit).rows


def get_timings_page(
    group: Grouping,
    query: JobQuery | None,
    *,
    order: str = "worker_ms",
    limit: int,
    offset: int = 0,
) -> TimingsPage:
    """Highest first by one of the ``ORDERS``, and ties by code point.

    A percentile ranks only the values with ``MIN_JOBS``. The others follow, by their jobs.
    """
    end = min(offset + checked_limit(limit), MAX_JOB_ID)
    with reading.snapshot():
        jobs = select_timed(checked_query(query), group)
        if order == "worker_ms":
            totals = jobs.most_worker_ms(end)
            shown = {value: totals[value] for value in _highest(totals, end)[offset:]}
        else:
            ranked = _highest(_percentile(jobs, order, end), end) if order != "jobs" else []
            placed = set(ranked)
            others = {value: size for value, size in jobs.sizes.items() if value not in placed}
            shown = jobs.worker_ms([*ranked, *_highest(others, end - len(ranked))][offset:])
        return TimingsPage(_timings(jobs, shown), len(jobs.sizes))


def get_heatmap(
    measure: Measure, edges: Sequence[datetime], cuts: Sequence[int], query: JobQuery
) -> list[list[int]]:
    """Jobs that finished between each two edges, from each of the sorted cuts to the next."""
    with reading.snapshot():
        return select(query).by_period_and_duration(edges, measure, cuts)


def count_awaiting_timings(limit: int) -> int:
    """How many jobs that ran before there were timings have yet to get theirs from maintenance."""
    listed = Backfill.objects.values("job_id")
    return Job.objects.filter(id__in=listed, attempts__gt=0)[:limit].count()


def nearest_rank(jobs: int, percent: int) -> int:
    """The least rank at or below which ``percent`` of the jobs lie."""
    return -(-jobs * percent // 100)


def _percentile(jobs: TimedGroups, order: str, limit: int) -> Counts:
    measure, name = order.split("_")
    fewest = 1 if name == "max" else MIN_JOBS
    ranks = {v: nearest_rank(n, PERCENTS[name]) for v, n in jobs.sizes.items() if n >= fewest}
    return jobs.largest_at_rank(MEASURES[measure], ranks, limit)


def _highest(numbers: Counts, limit: int) -> list[str]:
    return [value for _, value in nsmallest(limit, ((-n, v) for v, n in numbers.items()))]


def _timings(jobs: TimedGroups, worker_ms: Counts) -> list[Timings]:
    ranks = {v: [nearest_rank(jobs.sizes[v], p) for p in PERCENTS.values()] for v in worker_ms}
    run, wait = (jobs.at_ranks(measure, ranks) for measure in MEASURES.values())
    return [
        Timings(
            value, jobs.sizes[value], total, Percentiles(*run[value]), Percentiles(*wait[value])
        )
        for value, total in worker_ms.items()
    ]
