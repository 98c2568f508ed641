"""The Timings page: percentiles, a heatmap, suspects for slowness and a table by any key."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.http import HttpRequest, HttpResponse

from jobs import monitor
from jobs.core.query import JobQuery
from jobs.core.tags import JobTag
from jobs.dashboard.access import bad_filter, page, read_filter
from jobs.dashboard.components import charts
from jobs.dashboard.components.filter_bar import PAGE_OPTIONS, filter_bar
from jobs.dashboard.components.heatmap import draw_heatmap
from jobs.dashboard.components.hints import exclusion_hints, hints
from jobs.dashboard.components.markup import exclude_button
from jobs.dashboard.components.page_jobs import timed_in
from jobs.dashboard.components.paging import Paging, page_offset
from jobs.dashboard.components.pills import PillRenderer, pill
from jobs.dashboard.components.suspects import SHOWN
from jobs.dashboard.components.timing_scope import Scope, backfill, by_menu, read_by, read_scope
from jobs.dashboard.layout import banners, panel, panels, render
from jobs.dashboard.links import Link, element_id
from jobs.dashboard.views.overview import DEFAULT_BREAKDOWN_KEY
from jobs.filters.grouping import parse_grouping
from jobs.monitor.breakdown import MIN_JOBS
from jobs.monitor.releases import list_releases
from jobs.monitor.timings.percentiles import MEASURES, get_timings_page
from jobs.monitor.values import Timings

PAGE_SIZE = 20
# The percentiles that are shown, by the name of the order that sorts by each.
PERCENTILES = {
    "run_p50": "p50",
    "run_p95": "p95",
    "run_p99": "p99",
    "run_max": "max",
    "wait_p95": "wait p95",
}
COLUMNS = {"jobs": "jobs", "worker_ms": "worker time", **PERCENTILES}


@dataclass(frozen=True, slots=True)
class Figure:
    """A percentile, with a link to the jobs that take at least so long."""

    order: str
    name: str
    ms: int
    link: Link


@page
def timings(request: HttpRequest) -> HttpResponse:
    options = PAGE_OPTIONS["timings"]
    filters = read_filter(request.GET, also=(*options, "page"))
    scope, by = read_scope(filters), read_by(request)
    measure, sort = request.GET.get("measure", "run"), request.GET.get("sort", "worker_ms")
    if measure not in MEASURES:
        raise bad_filter([f"measure is one of {', '.join(MEASURES)}."])
    if sort not in COLUMNS:
        raise bad_filter([f"sort is one of {', '.join(COLUMNS)}."])
    offset, link = page_offset(request, PAGE_SIZE), Link.of_filter("timings", filters)
    here = link.set(**{name: request.GET.get(name) for name in options})
    timed = timed_in(scope, filters)
    query, jobs = timed.query, timed.link.slowest_first()
    found = panels(
        summary=lambda: _summary(query, jobs),
        heatmap=lambda: [
            draw_heatmap(MEASURES[measure], _edges(scope), query, _ordered(jobs, measure))
        ],
        suspects=lambda: _suspects(query, jobs),
        table=lambda: _table(by, sort, offset, query, jobs, here),
        comparisons=lambda: _comparisons(here),
        backfill=backfill,
        banners=banners,
        exclusion_hints=lambda: exclusion_hints(here, query),
    )
    context = {
        "section": "timings",
        "live": True,
        "link": link,
        "bar": filter_bar(here, "timings"),
        "scope": scope,
        "periods": scope.tabs(here),
        "measure": measure,
        "measure_links": {name: here.set(measure=name) for name in MEASURES},
        "is_empty": bool(found["summary"]) and not found["summary"]["timings"].jobs,
        **found,
    }
    if context["is_empty"] and link.pairs:
        context["hints"] = panel(lambda: hints(here, filters.query))
    return render(request, "timings", context)


def _edges(scope: Scope) -> list[datetime]:
    if not scope.is_custom:
        return scope.period.edges
    # The filter's own times may lie years before the first job.
    span = monitor.get_time_span("finished", scope.query) or (scope.since, scope.until)
    last = max(span[1], scope.until - charts.TIME_RESOLUTION)
    return charts.bucket_edges(min(span[0], last - charts.MIN_PERIOD), last)


def _ordered(jobs: Link, measure: str) -> Link:
    return jobs.longest_wait_first() if measure == "wait" else jobs


def _figures(timings: Timings, jobs: Link) -> dict[str, Any]:
    percentiles = []
    for order, name in PERCENTILES.items():
        measure, percentile = order.split("_")
        ms = getattr(getattr(timings, measure), percentile)
        link = _ordered(jobs, measure).set(**{f"min_{measure}_ms": ms})
        percentiles.append(Figure(order, name, ms, link))
    return {"timings": timings, "link": jobs, "percentiles": percentiles}


def _summary(query: JobQuery, jobs: Link) -> dict[str, Any]:
    return _figures(monitor.get_timings(query), jobs)


def _suspects(query: JobQuery, jobs: Link) -> list[dict[str, Any]]:
    rows = []
    for suspect in monitor.get_slow_suspects(query, limit=SHOWN):
        link = jobs.add(suspect.tag)
        if suspect.wire_name:
            link = link.set(wire_name=suspect.wire_name, min_run_ms=suspect.min_run_ms)
        rows.append({"found": suspect, "link": link, "pill": pill(suspect.tag, link)})
    return rows


def _table(
    by: str | None, sort: str, offset: int, query: JobQuery, jobs: Link, here: Link
) -> dict[str, Any]:
    menu, pills = by_menu(by, DEFAULT_BREAKDOWN_KEY, query, here), PillRenderer()
    dimension, key = group = parse_grouping(menu["by"])
    found = get_timings_page(group, query, order=sort, limit=PAGE_SIZE, offset=offset)

    def row(timings: Timings) -> dict[str, Any]:
        pair = (menu["by"], timings.value or "")
        # Within one value, the types say more than the same table would.
        narrowed = here.including(pair).set(by=None if dimension == "wire_name" else "wire_name")
        tag = JobTag(key or None, pair[1]) if dimension == "tag" else None
        return _figures(timings, jobs.including(pair)) | {
            "id": element_id("value", *pair),
            "pill": tag and pills.render(tag, narrowed),
            "narrowed": narrowed,
            "exclude_button": exclude_button(here.excluding(pair), pair[1]),
            "is_unranked": is_by_percentile and timings.jobs < MIN_JOBS,
        }

    is_by_percentile = sort in PERCENTILES and sort != "run_max"
    rows = list(map(row, found.rows))
    return {
        "menu": menu,
        "rows": rows,
        "columns": [(order, text, here.set(sort=order)) for order, text in COLUMNS.items()],
        "sort": sort,
        "most_worker_ms": max((each.worker_ms for each in found.rows), default=0),
        "paging": Paging(here, offset, PAGE_SIZE, found.total),
        "has_unranked": any(each["is_unranked"] for each in rows),
        "min_jobs": MIN_JOBS,
    }


def _comparisons(here: Link) -> dict[str, Any]:
    periods = here.at("comparison").set(measure=None, sort=None)
    names = [release.name for release in list_releases(2)]
    if len(names) < 2:
        return {"periods": periods}
    whole = periods.during("finished", None, None).set(period=None, release=None)
    return {"periods": periods, "releases": whole.set(old=names[1], new=names[0]), "names": names}
