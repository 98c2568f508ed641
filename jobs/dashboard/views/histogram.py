"""The matching jobs over time."""

from dataclasses import replace
from datetime import datetime

from django.http import HttpRequest, HttpResponse

from jobs import monitor
from jobs.core.query import JobQuery
from jobs.dashboard.access import page, read_filter
from jobs.dashboard.components import charts
from jobs.dashboard.components.failure_history import RecentFailures
from jobs.dashboard.components.filter_bar import time_field
from jobs.dashboard.components.release_marks import release_marks
from jobs.dashboard.layout import panel, render_fragment
from jobs.dashboard.links import Link
from jobs.monitor.trends import get_span_in_seconds
from jobs.monitor.triage.history import read_history
from jobs.monitor.values import TimeField


@page
def histogram(request: HttpRequest) -> HttpResponse:
    filters = read_filter(request.GET)
    link = Link.of_list(filters)
    loaded = panel(lambda: load_histogram(filters.query, link))
    context = {"section": "jobs", "link": link, "histogram": loaded}
    return render_fragment(request, "histogram", context)


def load_histogram(query: JobQuery, link: Link) -> dict[str, charts.Chart | None]:
    """For ``parts/histogram.html``."""
    if (field := time_field(link)) == "failed":
        return {"chart": _failed_attempts(query, link)}
    edges = _edges(field, query)
    return {"chart": draw(field, edges, query, link, height=56) if edges else None}


def _failed_attempts(query: JobQuery, link: Link) -> charts.Chart | None:
    now = monitor.now()
    last = min(query.failed_until - charts.TIME_RESOLUTION, now) if query.failed_until else now
    # A job fails after it is enqueued, so the chart need not begin any earlier.
    if (span := get_span_in_seconds("enqueued", query)) is None:
        return None
    first = max(span[0], query.failed_since or span[0])
    edges = charts.bucket_edges(min(first, last - charts.MIN_PERIOD), last)
    return RecentFailures(read_history(edges, query), query, link, is_cut=False).chart(height=56)


def _edges(field: TimeField, query: JobQuery) -> list[datetime]:
    """From the first matching job until now, or until the end of the filter's range."""
    span = get_span_in_seconds(field, query)
    if span is None:
        return []
    now, until = monitor.now(), getattr(query, f"{field}_until")
    last = max(span[1], min(until - charts.TIME_RESOLUTION, now) if until else now)
    return charts.bucket_edges(min(span[0], last - charts.MIN_PERIOD), last)


def draw(
    field: TimeField, edges: list[datetime], query: JobQuery, link: Link, height: int
) -> charts.Chart:
    asked = getattr(query, f"{field}_since"), getattr(query, f"{field}_until")

    def during(since: datetime, until: datetime) -> Link:
        # A bar at either end counts only the jobs inside the filter's range; so must its link.
        return link.during(field, max(since, asked[0] or since), min(until, asked[1] or until))

    chart = charts.by_state(monitor.get_histogram(field, edges, query), during, field, height)
    return replace(chart, releases=release_marks(edges))
