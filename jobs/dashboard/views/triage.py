"""Dead letters and recent failed attempts, grouped by failure, and the tags that they share."""

from typing import Any

from django.http import HttpRequest, HttpResponse

from jobs import monitor
from jobs.core.query import JobQuery
from jobs.core.scope import current_scopes
from jobs.core.states import FailureStatus, JobState, Muting
from jobs.dashboard.access import page, read_filter
from jobs.dashboard.components.bulk_buttons import buttons_for_dead_letters
from jobs.dashboard.components.failure_history import recent_failures
from jobs.dashboard.components.failure_rows import NEW, FailureCells, FailureRow, failure_rows
from jobs.dashboard.components.filter_bar import PAGE_OPTIONS, filter_bar
from jobs.dashboard.components.hints import exclusion_hints, hints
from jobs.dashboard.components.job_set import JobSet
from jobs.dashboard.components.page_jobs import triage_scope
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
    offset, period = page_offset(request, GROUPS), read_period(request.GET)
    scope = triage_scope(filters)
    dead = scope.dead_letters()
    link = Link.of_filter("dead-letters", filters).set(state=None)
    here = link.set(**{name: request.GET.get(name) for name in options})
    found = panels(
        heading=lambda: _heading(request, dead),
        failures=lambda: _failures(scope, dead, period, here, offset),
        suspects=lambda: suspect_rows(dead),
        banners=banners,
        exclusion_hints=lambda: exclusion_hints(here, dead.query),
    )
    context = {
        "section": "dead-letters",
        "live": True,
        "link": link,
        "jobs_link": dead.link,
        "export_link": dead.link.at("export"),
        "bar": filter_bar(here, "dead-letters"),
        "period": period,
        "periods": period.tabs(here),
        "shows_muted": dead.query.failure_status is Muting.MUTED,
        "muted_link": here.set(show="muted"),
        "plain_link": here.set(show=None, failure_status=None),
        **found,
    }
    if found["heading"] and not dead.count and link.pairs:
        context["hints"] = panel(lambda: hints(here, dead.query))
    return render(request, "triage", context)


def _heading(request: HttpRequest, dead: JobSet) -> dict[str, Any]:
    is_mixed = dead.count and not (dead.query.failure_status or current_scopes())
    return {
        "total": dead.count,
        "buttons": buttons_for_dead_letters(request, dead),
        "muted": dead.where(failure_status=Muting.MUTED).count if is_mixed else 0,
    }


def _failures(
    scope: JobSet, dead: JobSet, period: Period, here: Link, offset: int
) -> dict[str, Any]:
    recent = recent_failures(period, scope)
    every = failure_rows(dead.query, recent)
    hidden = None if dead.query.failure_status else FailureStatus.MUTED
    listed = [row for row in every if row.status != hidden]
    shown = sorted(listed, key=_rank)[offset : offset + GROUPS]
    tags = get_top_tags(dead.query, {row.failure.fingerprint for row in shown}, TOP_TAGS)
    cells, pills = FailureCells(dead, recent, here.set(show=None)), PillRenderer()

    def with_tags(row: FailureRow) -> dict[str, Any]:
        common = tags.get(row.failure.fingerprint, [])
        return cells.render(row) | {"pills": pills.render_counted(common, cells.dead_link(row))}

    return {
        "recent": recent,
        "chart": recent.chart(height=90),
        "rows": list(map(with_tags, shown)),
        "paging": Paging(here, offset, GROUPS, len(listed)),
        "muted": len(every) - len(listed),
        "muted_dead_letters": sum(r.failure.dead_letters for r in every if r.status == hidden),
        "ungrouped": monitor.count_jobs(dead.query) - sum(r.failure.dead_letters for r in every),
    }


def _rank(row: FailureRow) -> tuple[int, int, int, str]:
    place = _ORDER.index(row.status) if row.status in _ORDER else 0
    return place, -row.failure.dead_letters, -row.recent_jobs, row.failure.fingerprint


@page
def dead_letter_count(request: HttpRequest) -> HttpResponse:
    """The number of dead letters, for the navigation."""
    count = panel(lambda: monitor.count_jobs(JobQuery(state=JobState.DEAD_LETTERED)))
    return render_fragment(request, "dead_letter_count", {"count": count})
