"""The overview page: counts by state, outcomes, newest failures, a tag breakdown and queues."""

from typing import Any

from django.http import HttpRequest, HttpResponse

from jobs import monitor
from jobs.core.query import JobQuery
from jobs.core.scope import current_scopes
from jobs.core.states import FailureStatus, JobPhase, JobState
from jobs.core.tags import checked_key
from jobs.dashboard.access import bad_filter, page, read_filter
from jobs.dashboard.components.alert_rows import alert_row, checking
from jobs.dashboard.components.batch_rows import batch_rows
from jobs.dashboard.components.breakdown import breakdown_table, read_sort, table_link
from jobs.dashboard.components.failure_history import RecentFailures, recent_failures
from jobs.dashboard.components.failure_rows import NEW, FailureCells, FailureRow, failure_rows
from jobs.dashboard.components.filter_bar import PAGE_OPTIONS, chips
from jobs.dashboard.components.hints import exclusion_hints
from jobs.dashboard.components.job_set import JobSet
from jobs.dashboard.components.page_jobs import finished_in
from jobs.dashboard.components.periods import Period, read_period
from jobs.dashboard.components.queue_table import overview_queues
from jobs.dashboard.layout import banners, panels, render
from jobs.dashboard.links import Link
from jobs.dashboard.views import histogram
from jobs.filters.filterset import TAG_PREFIX
from jobs.monitor.values import BreakdownOrder

DEFAULT_BREAKDOWN_KEY = "tenant"
SHOWN_ALERTS = 3
SHOWN_BATCHES = 3
SHOWN_FAILURES = 5
SHOWN_VALUES = 8
SHOWN_KEYS = 30

_TILES = (
    *JobPhase,
    JobState.RUNNING,
    JobState.SUCCEEDED,
    JobState.CANCELLED,
    JobState.DEAD_LETTERED,
)


@page
def overview(request: HttpRequest) -> HttpResponse:
    filters = read_filter(request.GET, also=PAGE_OPTIONS["overview"])
    period, by = read_period(request.GET), request.GET.get("by")
    try:
        key = None if by is None else checked_key(by)
    except ValueError as error:
        raise bad_filter([f"by: {error}"]) from None
    query, jobs = filters.query, Link.of_filter("jobs", filters)
    sort = read_sort(request, "failure_rate")
    here = jobs.at("overview").set(**{n: request.GET.get(n) for n in PAGE_OPTIONS["overview"]})
    finished = finished_in(period, filters)
    recent, recent_jobs = finished.query, finished.link
    of_all_jobs: dict[str, Any] = {
        "alerts": _alerts,
        "failed_batches": lambda: _failed_batches(query, jobs),
        "queues": overview_queues,
    }
    context = {
        "section": "overview",
        "live": True,
        "chips": chips(here, "overview"),
        "period": period,
        "cut_period_start": recent.finished_since
        if recent.finished_since != period.since
        else None,
        "periods": period.tabs(here),
        "triage_link": jobs.at("dead-letters").set(
            state=None, phase=None, period=here.get("period")
        ),
        **panels(
            tiles=lambda: _tiles(query, jobs),
            outcomes=lambda: histogram.draw(
                "finished", period.edges, recent, recent_jobs, height=110
            ),
            failures=lambda: _failures(period, JobSet.of(filters), here),
            banners=banners,
            breakdown=lambda: _breakdown(key, sort, recent, recent_jobs, here),
            exclusion_hints=lambda: exclusion_hints(here, query),
            **{} if current_scopes() else of_all_jobs,
        ),
    }
    return render(request, "overview", context)


def _alerts() -> dict[str, Any]:
    alerts = monitor.list_alerts()
    firing = [alert for alert in alerts if alert.states]
    return {
        "firing": [alert_row(each, each.states[:SHOWN_ALERTS]) for each in firing[:SHOWN_ALERTS]],
        "more": len(firing[SHOWN_ALERTS:]),
        "checking": checking(alerts),
    }


def _failed_batches(query: JobQuery, jobs: Link) -> dict[str, Any]:
    found = monitor.list_batches(query, limit=SHOWN_BATCHES + 1, failed=True, outermost=True)
    rows = batch_rows(found[:SHOWN_BATCHES])
    return {"rows": rows, "has_more": len(found) > len(rows), "link": jobs.at("batches")}


def _tiles(query: JobQuery, jobs: Link) -> list[tuple[str, int, Link]]:
    facets = [*monitor.get_field_facet("state", query), *monitor.get_field_facet("phase", query)]
    counts = {facet.value: facet.count for facet in facets}
    tiles = []
    for name in _TILES:
        field = "phase" if isinstance(name, JobPhase) else "state"
        # The link would replace a state that the filter asks for, and so open other jobs.
        if jobs.get(field) in (None, name):
            tiles.append((str(name), counts.get(name, 0), jobs.set(**{field: name})))
    return tiles


def _failures(period: Period, jobs: JobSet, here: Link) -> dict[str, Any]:
    recent = recent_failures(period, jobs)
    every = failure_rows(jobs.query, recent)
    rows = [row for row in every if row.status != FailureStatus.MUTED]
    rows.sort(key=lambda row: _urgency(row, recent), reverse=True)
    changed = [
        row
        for status in (FailureStatus.REGRESSED, NEW)
        for row in rows[SHOWN_FAILURES:]
        if row.status == status
    ]
    cells = FailureCells(jobs.dead_letters(), recent, jobs.link.set(period=here.get("period")))
    return {
        "recent": recent,
        "chart": recent.chart(height=110),
        "rows": list(map(cells.render, rows[:SHOWN_FAILURES])),
        "left_out": list(map(cells.render, changed[:SHOWN_FAILURES])),
        "more_left_out": len(changed[SHOWN_FAILURES:]),
        "total": len(rows),
        "muted": len(every) - len(rows),
    }


def _urgency(row: FailureRow, recent: RecentFailures) -> tuple[bool, int, int, str]:
    """What is failing most now leads: each quarter of the period weighs twice the one before."""
    trend = recent.history.trends.get(row.failure.fingerprint, [])
    weight = sum(count * 2 ** (4 * place // len(trend)) for place, count in enumerate(trend))
    is_unresolved = row.status != FailureStatus.RESOLVED
    return is_unresolved, weight, row.failure.dead_letters, row.failure.fingerprint


def _breakdown(
    key: str | None, sort: BreakdownOrder, query: JobQuery, jobs: Link, here: Link
) -> dict[str, Any]:
    """Outcomes per value of one key, for the jobs that the chart shows."""
    keys = [facet.value for facet in monitor.suggest_keys("", query, limit=SHOWN_KEYS + 1)]
    if key is None:
        key = DEFAULT_BREAKDOWN_KEY if DEFAULT_BREAKDOWN_KEY in keys else next(iter(keys), None)
    if key is None:
        return {"key": None}
    by = TAG_PREFIX + key
    table = breakdown_table(by, query, jobs, here, sort=sort, limit=SHOWN_VALUES)
    return {
        "key": key,
        "choices": [(name, here.set(by=name)) for name in keys[:SHOWN_KEYS]],
        "keys_link": table_link(jobs, "has") if keys[SHOWN_KEYS:] else None,
        "table": table,
        "table_link": table_link(jobs, by).set(sort=table["sort"]),
    }
