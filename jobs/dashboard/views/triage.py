"""Dead letters grouped by type and error, and the tags that they have in common."""

from dataclasses import dataclass, replace
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.utils.safestring import SafeString

from jobs import monitor
from jobs.dashboard.access import bad_filter, page, read_filter
from jobs.dashboard.components import charts, markup
from jobs.dashboard.components.bulk_buttons import buttons_for_matching
from jobs.dashboard.components.filter_bar import filter_bar
from jobs.dashboard.components.hints import exclusion_hints, hints
from jobs.dashboard.components.paging import Paging, page_offset
from jobs.dashboard.components.pills import pill
from jobs.dashboard.layout import banners, panel, panels, render, render_fragment
from jobs.dashboard.links import Link, element_id
from jobs.dashboard.views import histogram
from jobs.monitor.triage.groups import FailureGroup
from jobs.query import JobQuery, JobState

GROUPS = 25
TREND_BARS = 24


@dataclass(frozen=True, slots=True)
class GroupRow:
    id: str
    group: FailureGroup
    jobs_link: Link
    triage_link: Link
    trend: SafeString
    pills: list[SafeString]


def group_rows(groups: list[FailureGroup], link: Link) -> list[GroupRow]:
    rows, listed, grouped = [], link.at("jobs"), link.at("dead-letters")
    for group in groups:
        narrowed = {"wire_name": group.wire_name, "error_type": group.error_type or None}
        jobs = listed.set(**narrowed, state=JobState.DEAD_LETTERED)
        rows.append(
            GroupRow(
                id=element_id("group", group.wire_name, group.error_type),
                group=group,
                jobs_link=jobs,
                triage_link=grouped.set(**narrowed, state=None),
                trend=markup.rectangles(charts.sparkline(group.trend)),
                pills=[pill(t.tag, jobs.add(t.tag), count=t.count) for t in group.top_tags],
            )
        )
    return rows


@page
def dead_letters(request: HttpRequest) -> HttpResponse:
    filters = read_filter(request.GET, also=["page"])
    offset = page_offset(request, GROUPS)
    if filters.query.phase or filters.query.state not in (None, JobState.DEAD_LETTERED):
        raise bad_filter(["This page shows only dead letters. Leave out state and phase."])
    query = replace(filters.query, state=JobState.DEAD_LETTERED)
    link = Link.of_filter("dead-letters", filters).set(state=None)
    jobs = link.at("jobs").set(state=JobState.DEAD_LETTERED)
    found = panels(
        failures=lambda: _failures(query, link, offset),
        suspects=lambda: _suspects(query, jobs),
        banners=banners,
        exclusion_hints=lambda: exclusion_hints(link, query),
    )
    total = found["failures"]["found"].total if found["failures"] else 0
    context = {
        "section": "dead-letters",
        "live": True,
        "link": link,
        "jobs_link": jobs,
        "export_link": jobs.at("export"),
        "bar": filter_bar(link, "dead-letters"),
        **found,
        "matching_buttons": buttons_for_matching(
            request, jobs, query, {JobState.DEAD_LETTERED: total}
        ),
    }
    if total == 0 and link.pairs:
        context["hints"] = panel(lambda: hints(link, query))
    return render(request, "triage", context)


def _failures(query: JobQuery, link: Link, offset: int) -> dict[str, Any]:
    edges = histogram.edges_for_query("finished", query, TREND_BARS)
    found = monitor.get_failure_groups(query, edges=edges, limit=GROUPS, offset=offset)
    return {
        "found": found,
        "rows": group_rows(found.groups, link),
        "since": edges and edges[0],
        "paging": Paging(link, offset, GROUPS, len(found.groups) + found.more),
    }


def _suspects(query: JobQuery, jobs: Link) -> list[dict[str, Any]]:
    return [
        {
            "found": suspect,
            "link": (link := jobs.add(suspect.tag)),
            "pill": pill(suspect.tag, link),
        }
        for suspect in monitor.get_suspects(query, limit=3)
    ]


@page
def dead_letter_count(request: HttpRequest) -> HttpResponse:
    """The number of dead letters, for the navigation."""
    count = panel(lambda: monitor.count_jobs(JobQuery(state=JobState.DEAD_LETTERED)))
    return render_fragment(request, "dead_letter_count", {"count": count})
