"""The job list's facet counts, and autocomplete for tag keys and values."""

from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest, HttpResponse

from jobs import monitor
from jobs.core.fields import FACETS
from jobs.core.query import JobQuery
from jobs.core.states import JobPhase, JobState
from jobs.core.tags import MAX_VALUE_LENGTH, checked_key, checked_text
from jobs.dashboard.access import ErrorPage, page, read_filter
from jobs.dashboard.components.breakdown import table_link
from jobs.dashboard.components.bulk_buttons import buttons_for_matching
from jobs.dashboard.components.facet_list import Counted, facet_list, suggestion_list
from jobs.dashboard.components.filter_bar import chips
from jobs.dashboard.components.job_set import JobSet
from jobs.dashboard.components.markup import exclude_button
from jobs.dashboard.components.page_jobs import triage_scope
from jobs.dashboard.formatting import count_with_noun, display_name
from jobs.dashboard.layout import panel, panels, render_fragment
from jobs.dashboard.links import Link
from jobs.dashboard.views.filter_form import submitted_filter, typed_key
from jobs.dashboard.views.histogram import load_histogram
from jobs.filters.filterset import TAG_PREFIX
from jobs.filters.text import trimmed
from jobs.monitor.search.suggestions import is_searched_by_prefix
from jobs.monitor.values import FacetGroup, Sidebar

TOP = 5
SUGGESTIONS = 10

# States and phases share the first group, which is always whole.
_FIELDS = [name for name in FACETS if name not in ("state", "phase")]
_ORDER = [JobState.SCHEDULED, *JobPhase, *list(JobState)[1:]]


@page
def counts(request: HttpRequest) -> HttpResponse:
    """The sidebar and the chart of the list. They share a snapshot, and so agree."""
    filters = read_filter(request.GET)
    link, query = Link.of_list(filters), filters.query
    found = panels(
        sidebar=lambda: monitor.get_sidebar(query, top=TOP),
        histogram=lambda: load_histogram(query, link),
    )
    context = _sidebar_context(request, link, JobSet.of(filters), found["sidebar"])
    return render_fragment(request, "counts", context | {"histogram": found["histogram"]})


@page
def facets(request: HttpRequest) -> HttpResponse:
    filters = read_filter(request.GET)
    link, query = Link.of_list(filters), filters.query
    sidebar = panel(lambda: monitor.get_sidebar(query, top=TOP))
    return render_fragment(
        request, "facets", _sidebar_context(request, link, JobSet.of(filters), sidebar)
    )


def _sidebar_context(
    request: HttpRequest, link: Link, jobs: JobSet, sidebar: Sidebar | None
) -> dict[str, Any]:
    context = {"section": "jobs", "link": link, "chips": chips(link)}
    if not sidebar:
        return context
    states = {
        facet.value: (group.dimension, facet)
        for group in sidebar.groups
        if group.dimension in ("state", "phase")
        for facet in group.values
    }
    others = [group for group in sidebar.groups if group.dimension not in ("state", "phase")]
    others.sort(key=lambda group: _group_order(group, jobs.query))
    tables, by_state = link.at("breakdown"), {name: f.count for name, (_, f) in states.items()}
    return context | {
        "sidebar": sidebar,
        "keys_link": tables.set(by="has"),
        "states": facet_list(link, [states[n] for n in _ORDER if n in states], sidebar.total),
        "groups": [_group(link, tables, group, sidebar.total) for group in others],
        "matching_buttons": buttons_for_matching(request, jobs, by_state),
    }


def _group_order(group: FacetGroup, query: JobQuery) -> int:
    """Sort key: dead letters' error types, then tags, then fields, then keys with unique values."""
    if group.dimension == "error_type" and query.state is JobState.DEAD_LETTERED:
        return 0
    if group.dimension in _FIELDS:
        return 2
    return 3 if group.identifier or (group.key and group.more and group.values[0].count == 1) else 1


def _group(link: Link, tables: Link, group: FacetGroup, total: int) -> dict[str, Any]:
    name = TAG_PREFIX + group.key if group.key else group.dimension
    title = group.key or (display_name(name).capitalize() if name in FACETS else "Labels")
    shown: dict[str, Any] = {
        "id": name.encode().hex(),
        "dimension": group.dimension,
        "title": title,
        "values": facet_list(link, [(name, facet) for facet in group.values], total),
        "table_link": tables.set(by=name),
        "table_text": _table_text(group),
        "is_searchable": group.more or group.identifier,
        "has_link": None,
    }
    if not group.key:
        return shown
    has = ("has", group.key)
    return shown | {
        "has_link": link.toggle(has),
        "is_active": has in link.pairs,
        "jobs": count_with_noun(group.jobs or 0, "job"),
        "exclude_button": exclude_button(link.excluding(has), f"any {group.key}"),
    }


def _table_text(group: FacetGroup) -> str | None:
    if group.more:
        return f"{group.more:,} more"
    if not group.values:
        return "All values"
    return "Compare" if len(group.values) > 1 else None


@page
def suggestions(request: HttpRequest) -> HttpResponse:
    """What matches the typed ``key`` and ``value``, with counts within the form's filter."""
    name, link, filters = submitted_filter(request)
    is_triage = name in ("dead-letters", "failure")
    within = triage_scope(filters).dead_letters() if is_triage else JobSet.of(filters)
    query, jobs = within.query, within.link
    dimension = request.GET.get("dimension", "")
    key, text = request.GET.get("key", ""), trimmed(request.GET.get("value", ""))
    if dimension != "tag":
        # Only the sidebar's searches, which say "tag", carry a key that nobody typed.
        key = typed_key(request)
    try:
        if key:
            checked_key(key)
        if text:
            checked_text(text, "The search", MAX_VALUE_LENGTH)
    except ValueError as error:
        raise ErrorPage(400, "This search cannot be read", error) from None
    context: dict[str, Any] = {"section": "jobs", "link": link}
    found = panel(lambda: _search(dimension, key, text, query))
    if found:
        context["items"] = suggestion_list(link, found.values, in_form=dimension in ("", "key"))
        context["show_kinds"] = dimension == "key"
        if found.by:
            context["table_link"] = table_link(jobs, found.by).set(search=found.text or None)
    return render_fragment(request, "suggestions", context | {"found": found})


@dataclass(frozen=True, slots=True)
class _Found:
    values: list[Counted]
    by: str | None
    """The table that has every match of ``text``, unless these are known to be all."""
    text: str
    by_prefix: bool = False


def _search(dimension: str, key: str, text: str, query: JobQuery) -> _Found:
    if dimension == "key":
        keys = monitor.suggest_keys(key, query, limit=SUGGESTIONS + 1)
        labels = monitor.suggest_values("", key, query, limit=SUGGESTIONS // 2)
        both = [*(("has", f) for f in keys[:SUGGESTIONS]), *(("label", f) for f in labels)]
        return _Found(both, "has" if keys[SUGGESTIONS:] else None, key)
    by, by_prefix = TAG_PREFIX + key if key else "label", False
    if dimension in _FIELDS:
        by, every = dimension, monitor.get_field_facet(dimension, query)
        values = [facet for facet in every if text.casefold() in facet.value.casefold()]
    elif dimension == "tag" and not text:
        # Unlike a suggestion, this ranks even the largest identifier.
        values = monitor.get_tag_facet(key, query, limit=SUGGESTIONS + 1)
    else:
        by_prefix = is_searched_by_prefix(key)
        values = monitor.suggest_values(key, text, query, limit=SUGGESTIONS + 1)
    shown = [(by, facet) for facet in values[:SUGGESTIONS]]
    return _Found(shown, by if by_prefix or values[SUGGESTIONS:] else None, text, by_prefix)
