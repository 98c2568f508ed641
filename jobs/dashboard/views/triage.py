"""Dead letters and recent failed attempts, grouped by failure, and the tags that they share."""

from dataclasses import replace
from typing import Any

from django.http import HttpRequest, HttpResponse

from jobs import monitor
from jobs.core.query import JobQuery
from jobs.core.states import FailureStatus, JobState
from jobs.dashboard.access import bad_filter, page, read_filter
from jobs.dashboard.components.bulk_buttons import buttons_for_matching
from jobs.dashboard.components.failure_history import recent_failures
from jobs.dashboard.components.failure_rows import NEW, FailureCells, FailureRow, failure_rows
from jobs.dashboard.components.filter_bar import PAGE_OPTIONS, filter_bar
from jobs.dashboard.components.hints import exclusion_hints, hints
from jobs.dashboard.components.paging import Paging, page_offset
from jobs.dashboard.components.periods import Period, read_period
from jobs.dashboard.components.pills import PillRenderer
from jobs.dashboard.components.suspects import suspect_rows
from jobs.dashboard.layout import banners, panel, panels, render, render_fragment
from jobs.dashboard.links import Link
from jobs.monitor.triage.top_tags import get_top_tags

GROUPS = 25
TOP_TAGS = 3

_ORDER = (FailureStatus.REGRESSED, NEW, FailureStatus.OPEN, FailureStatus.RESOLVED)


@page
def dead_letters(request: HttpRequest) -> HttpResponse:
    options = PAGE_OPTIONS["dead-letters"]
    filters = read_filter(request.GET, also=[*options, "page"])
    offset, period = page_offset(request, GROUPS), read_period(request)
    if filters.query.phase or filters.query.state not in (None, JobState.DEAD_LETTERED):
        raise bad_filter(["This page shows only dead letters. Leave out state and phase."])
    if request.GET.get("show") not in (None, "muted"):
        raise bad_filter(["show can only be muted."])
    query = replace(filters.query, state=JobState.DEAD_LETTERED)
    link = Link.of_filter("dead-letters", filters).set(state=None)
    here = link.set(**{name: request.GET.get(name) for name in options})
    jobs = link.at("jobs").set(state=JobState.DEAD_LETTERED)
    found = panels(
        total=lambda: monitor.count_jobs(query),
        failures=lambda: _failures(query, period, here, offset),
        suspects=lambda: suspect_rows(query, jobs),
        banners=banners,
        exclusion_hints=lambda: exclusion_hints(here, query),
    )
    context = {
        "section": "dead-letters",
        "live": True,
        "link": link,
        "jobs_link": jobs,
        "export_link": jobs.at("export"),
        "bar": filter_bar(here, "dead-letters"),
        "period": period,
        "periods": period.tabs(here),
        **found,
        "matching_buttons": buttons_for_matching(
            request, jobs, query, {JobState.DEAD_LETTERED: found["total"] or 0}
        ),
    }
    if found["total"] == 0 and link.pairs:
        context["hints"] = panel(lambda: hints(link, query))
    return render(request, "triage", context)


def _failures(query: JobQuery, period: Period, here: Link, offset: int) -> dict[str, Any]:
    plain = here.set(show=None)
    recent = recent_failures(period, replace(query, state=None), plain.at("jobs").set(period=None))
    every = failure_rows(query, recent)
    muted = [row for row in every if row.status == FailureStatus.MUTED]
    shows_muted = bool(here.get("show"))
    listed = muted if shows_muted else [row for row in every if row.status != FailureStatus.MUTED]
    shown = sorted(listed, key=_rank)[offset : offset + GROUPS]
    tags = get_top_tags(query, {row.failure.fingerprint for row in shown}, TOP_TAGS)
    cells, pills = FailureCells(recent, plain), PillRenderer()

    def with_tags(row: FailureRow) -> dict[str, Any]:
        common = tags.get(row.failure.fingerprint, [])
        return cells.render(row) | {"pills": pills.render_counted(common, cells.dead_link(row))}

    return {
        "recent": recent,
        "chart": recent.chart(height=90),
        "rows": list(map(with_tags, shown)),
        "paging": Paging(here, offset, GROUPS, len(listed)),
        "shows_muted": shows_muted,
        "muted": len(muted),
        "muted_dead_letters": sum(row.failure.dead_letters for row in muted),
        "muted_link": here.set(show=None if shows_muted else "muted"),
        "ungrouped": monitor.count_jobs(query) - sum(row.failure.dead_letters for row in every),
    }


def _rank(row: FailureRow) -> tuple[int, int, int, str]:
    place = _ORDER.index(row.status) if row.status in _ORDER else 0
    return place, -row.failure.dead_letters, -row.recent_jobs, row.failure.fingerprint


@page
def dead_letter_count(request: HttpRequest) -> HttpResponse:
    """The number of dead letters, for the navigation."""
    count = panel(lambda: monitor.count_jobs(JobQuery(state=JobState.DEAD_LETTERED)))
    return render_fragment(request, "dead_letter_count", {"count": count})
