"""The overview page: counts by state, outcomes, newest failures, a tag breakdown and queues."""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from jobs import monitor
from jobs.dashboard.access import bad_filter, page, read_filter
from jobs.dashboard.components import charts
from jobs.dashboard.components.filter_bar import chips
from jobs.dashboard.components.pills import pill
from jobs.dashboard.layout import banners, panels, render
from jobs.dashboard.links import Link
from jobs.dashboard.views import histogram
from jobs.dashboard.views.queues import queue_rows
from jobs.dashboard.views.triage import group_rows
from jobs.monitor.listing import MAX_LIMIT
from jobs.query import JobPhase, JobQuery, JobState
from jobs.tags import JobTag, checked_key

PERIODS = {
    "1h": ("1 h", timedelta(hours=1)),
    "24h": ("24 h", timedelta(hours=24)),
    "7d": ("7 d", timedelta(days=7)),
    "30d": ("30 d", timedelta(days=30)),
}
DEFAULT_BREAKDOWN_KEY = "tenant"
SHOWN_FAILURES = 5

_TILES = (
    *JobPhase,
    JobState.RUNNING,
    JobState.SUCCEEDED,
    JobState.CANCELLED,
    JobState.DEAD_LETTERED,
)


@page
def overview(request: HttpRequest) -> HttpResponse:
    filters = read_filter(request.GET, also=("period", "by"))
    period, by = request.GET.get("period", "24h"), request.GET.get("by")
    if period not in PERIODS:
        raise bad_filter([f"period is one of {', '.join(PERIODS)}."])
    try:
        key = None if by is None else checked_key(by)
    except ValueError as error:
        raise bad_filter([f"by: {error}"]) from None
    query, jobs = filters.query, Link.of_filter("jobs", filters)
    here = jobs.at("overview").set(period=request.GET.get("period"), by=key)
    now = timezone.now()
    edges = charts.bucket_edges(now - PERIODS[period][1], now)
    context = {
        "section": "overview",
        "live": True,
        "chips": [
            replace(c, link=here.remove(p)) for c, p in zip(chips(jobs), jobs.pairs, strict=True)
        ],
        "periods": [(text, here.set(period=n), n == period) for n, (text, _) in PERIODS.items()],
        "triage_link": jobs.at("dead-letters").set(state=None, phase=None),
        **panels(
            tiles=lambda: _tiles(query, jobs),
            outcomes=lambda: histogram.draw("finished", edges, query, jobs, height=130),
            failures=lambda: _failures(edges[0], query, jobs),
            queues=queue_rows,
            banners=banners,
            breakdown=lambda: _breakdown(key, edges[0], query, jobs, here),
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


def _failures(since: datetime, query: JobQuery, jobs: Link) -> dict[str, Any]:
    """Groups first seen in the period come first, so that old failures cannot hide an incident."""
    found = monitor.get_failure_groups(query, limit=MAX_LIMIT, top_tags=0, newest=True).groups
    found.sort(key=lambda group: -group.count if group.first_at >= since else 0)
    return {"rows": group_rows(found[:SHOWN_FAILURES], jobs), "new_since": since}


def _breakdown(
    key: str | None, since: datetime, query: JobQuery, jobs: Link, here: Link
) -> dict[str, Any]:
    """Outcomes per value of one key, for the jobs that the chart shows."""
    since = max(since, query.finished_since or since)
    query, jobs = replace(query, finished_since=since), jobs.set(finished_since=since)
    keys = [facet.value for facet in monitor.suggest_keys("", query, limit=30)]
    if key is None:
        key = DEFAULT_BREAKDOWN_KEY if DEFAULT_BREAKDOWN_KEY in keys else next(iter(keys), None)
    rows = []
    for row in monitor.get_breakdown(key, query, limit=8) if key else []:
        link = jobs.add(tag := JobTag(key, row.value))
        dead = link.set(state=JobState.DEAD_LETTERED)
        rows.append({"counts": row, "pill": pill(tag, link), "link": link, "dead": dead})
    return {
        "key": key,
        "choices": [(name, here.set(by=name)) for name in keys],
        "since": since,
        "rows": rows,
    }
