"""The page that compares two releases, or a period with the one before."""

from typing import Any

from django.http import HttpRequest, HttpResponse

from jobs.core.tags import JobTag
from jobs.dashboard.access import page, read_filter
from jobs.dashboard.components.filter_bar import PAGE_OPTIONS, filter_bar
from jobs.dashboard.components.hints import exclusion_hints, hints
from jobs.dashboard.components.paging import Paging, page_offset
from jobs.dashboard.components.pills import PillRenderer
from jobs.dashboard.components.timing_scope import (
    backfill,
    by_menu,
    read_by,
    read_scope,
    read_sides,
)
from jobs.dashboard.layout import banners, panel, panels, render
from jobs.dashboard.links import Link, element_id
from jobs.dashboard.views.overview import DEFAULT_BREAKDOWN_KEY
from jobs.filters.filterset import Pair
from jobs.filters.grouping import parse_grouping
from jobs.monitor.breakdown import MIN_JOBS
from jobs.monitor.releases import list_releases
from jobs.monitor.selection.querysets import with_timings
from jobs.monitor.timings.comparison import Change, Figures, Side, compare, has_failure_rate

PAGE_SIZE = 25
SHOWN_RELEASES = 100


@page
def comparison(request: HttpRequest) -> HttpResponse:
    options = PAGE_OPTIONS["comparison"]
    filters = read_filter(request.GET, also=(*options, "page"))
    query, by, offset = filters.query, read_by(request), page_offset(request, PAGE_SIZE)
    scope, names = read_scope(filters), [request.GET.get(name) for name in ("old", "new")]
    before, after = read_sides(filters, scope)
    link = Link.of_filter("comparison", filters)
    here = link.set(**{name: request.GET.get(name) for name in options})
    by_period = here.set(old=None, new=None)
    found = panels(
        table=lambda: _table(by, offset, Side.of(before), Side.of(after), here),
        choices=lambda: _choices(names),
        backfill=backfill,
        banners=banners,
        exclusion_hints=lambda: exclusion_hints(here, query),
    )
    context = {
        "section": "timings",
        "live": True,
        "link": link.at("timings").set(period=here.get("period")),
        "bar": filter_bar(here, "comparison"),
        "without_period": here.set(period=None, release=None).query_string,
        "before": before,
        "after": after,
        "by_release": any(names),
        "periods": [
            (text, tab, is_current and not any(names))
            for text, tab, is_current in scope.tabs(by_period)
        ],
        **found,
    }
    if found["table"] and not found["table"]["paging"].total and link.pairs:
        context["hints"] = panel(lambda: hints(here, query))
    return render(request, "comparison", context)


def _choices(chosen: list[str | None]) -> dict[str, Any]:
    known = [release.name for release in list_releases(SHOWN_RELEASES)]
    names = list(dict.fromkeys([*known, *filter(None, chosen)]))
    old, new = chosen if any(chosen) else [*reversed(names[:2]), None, None][:2]
    return {"names": names, "old": old, "new": new}


def _table(by: str | None, offset: int, before: Side, after: Side, here: Link) -> dict[str, Any]:
    # Within one type, a table of types would have one row.
    default_key = DEFAULT_BREAKDOWN_KEY if after.timed.wire_name else ""
    menu, pills = by_menu(by, default_key, after.timed, here), PillRenderer()
    dimension, key = group = parse_grouping(menu["by"])
    has_rates = has_failure_rate(after.timed) and dimension not in ("state", "error_type")
    changes = compare(group, before, after, rates=has_rates)

    def row(change: Change) -> dict[str, Any]:
        pair, old, new = (menu["by"], change.value), change.before, change.after
        narrowed = here.including(pair).set(by=None)
        tag = JobTag(key or None, change.value) if dimension == "tag" else None
        return {
            "id": element_id("value", *pair),
            "value": change.value,
            "pill": tag and pills.render(tag, narrowed),
            "narrowed": narrowed if dimension != "release" else None,
            "sides": [_cell(pair, before, old), _cell(pair, after, new)],
            "p95": _factor(old.p95, new.p95) if change.p95_changed else None,
            "rate": _factor(old.failure_rate, new.failure_rate) if change.rate_changed else None,
            "change": change,
        }

    return {
        "menu": menu,
        "has_rates": has_rates,
        "rows": list(map(row, changes[offset : offset + PAGE_SIZE])),
        "changed": sum(change.p95_changed or change.rate_changed for change in changes),
        "unsure": sum(change.is_unsure for change in changes),
        "tested": (tested := sum(change.is_tested for change in changes)),
        "untested": len(changes) - tested,
        "has_before": any(change.before.jobs or change.before.outcomes for change in changes),
        "has_after": any(change.after.jobs or change.after.outcomes for change in changes),
        "paging": Paging(here, offset, PAGE_SIZE, len(changes)),
        "min_jobs": MIN_JOBS,
    }


def _cell(pair: Pair, side: Side, figures: Figures) -> dict[str, Any]:
    timed = Link.of_query("jobs", with_timings(side.timed)).including(pair).slowest_first()
    return {
        "figures": figures,
        "jobs_link": timed,
        "p95_link": timed.set(min_run_ms=figures.p95),
        "failed_link": Link.of_query("jobs", side.failed).including(pair),
    }


def _factor(old: float | None, new: float | None) -> dict[str, Any]:
    """The direction of a change, and its size unless one side is zero."""
    low, high = sorted((old or 0, new or 0))
    size = f"{high / low:,.{int(high < 9.95 * low)}f}×" if low else ""
    return {"is_worse": high == new, "size": size}
