"""The overview page: counts by state, outcomes, newest failures, a tag breakdown and queues."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from jobs import monitor
from jobs.dashboard.access import bad_filter, page, read_filter
from jobs.dashboard.components import charts
from jobs.dashboard.components.breakdown import breakdown_table, read_sort, table_link
from jobs.dashboard.components.filter_bar import PAGE_OPTIONS, chips
from jobs.dashboard.components.hints import exclusion_hints
from jobs.dashboard.components.queue_table import overview_queues
from jobs.dashboard.layout import banners, panels, render
from jobs.dashboard.links import Link
from jobs.dashboard.views import histogram
from jobs.dashboard.views.triage import group_rows
from jobs.filters.filterset import TAG_PREFIX
from jobs.monitor.listing import MAX_LIMIT
from jobs.monitor.snapshots import BreakdownOrder
from jobs.query import JobPhase, JobQuery, JobState
from jobs.tags import checked_key

PERIODS = {
    "1h": ("1 h", timedelta(hours=1)),
    "24h": ("24 h", timedelta(hours=24)),
    "7d": ("7 d", timedelta(days=7)),
    "30d": ("30 d", timedelta(days=30)),
}
DEFAULT_BREAKDOWN_KEY = "tenant"
SHOWN_FAILURES = 5
SHOWN_VALUES = 8
SHOWN_KEYS = 30
# The periods have no end, so that they include a job whose worker's clock is ahead.
_FAR_FUTURE = datetime(9999, 1, 1, tzinfo=UTC)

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
    period, by = request.GET.get("period", "24h"), request.GET.get("by")
    if period not in PERIODS:
        raise bad_filter([f"period is one of {', '.join(PERIODS)}."])
    try:
        key = None if by is None else checked_key(by)
    except ValueError as error:
        raise bad_filter([f"by: {error}"]) from None
    query, jobs = filters.query, Link.of_filter("jobs", filters)
    sort = read_sort(request, "failure_rate")
    here = jobs.at("overview").set(**{n: request.GET.get(n) for n in PAGE_OPTIONS["overview"]})
    # The index answers for whole seconds without asking the table.
    now = timezone.now().replace(microsecond=0)
    period_text, length = PERIODS[period]
    edges = charts.bucket_edges(now - length, now)
    # The chart's first bar starts at a round time, and counts only what is inside the period.
    since = max(now - length, query.finished_since or now - length)
    recent, recent_jobs = replace(query, finished_since=since), jobs.set(finished_since=since)
    context = {
        "section": "overview",
        "live": True,
        "chips": chips(here, "overview"),
        "period": period_text,
        "cut_period_start": since if since > now - length else None,
        "periods": [(text, here.set(period=n), n == period) for n, (text, _) in PERIODS.items()],
        "triage_link": jobs.at("dead-letters").set(state=None, phase=None),
        **panels(
            tiles=lambda: _tiles(query, jobs),
            outcomes=lambda: histogram.draw("finished", edges, recent, recent_jobs, height=130),
            failures=lambda: _failures(since, now, query, jobs),
            queues=overview_queues,
            banners=banners,
            breakdown=lambda: _breakdown(key, sort, recent, recent_jobs, here),
            exclusion_hints=lambda: exclusion_hints(here, query),
        ),
    }
    return render(request, "overview", context)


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


def _failures(since: datetime, now: datetime, query: JobQuery, jobs: Link) -> dict[str, Any]:
    """The groups that are failing most now: each quarter of the period weighs twice the last."""
    quarter = max(now - since, timedelta(0)) // timedelta(seconds=4) * timedelta(seconds=1)
    edges = [*(since + quarter * step for step in range(4)), max(since, _FAR_FUTURE)]
    found = monitor.get_failure_groups(query, edges=edges, limit=MAX_LIMIT, top_tags=0, newest=True)
    groups = sorted(
        found.groups,
        key=lambda group: (
            -sum(count * 2**step for step, count in enumerate(group.trend)),
            group.first_at < since,
        ),
    )[:SHOWN_FAILURES]
    return {
        "rows": [
            (row, sum(row.group.trend), row.jobs_link.set(finished_since=since))
            for row in group_rows(groups, jobs)
        ],
        "total": len(found.groups) + found.more,
        "new_since": since,
    }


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
