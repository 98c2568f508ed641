"""The job list's facet counts, and autocomplete for tag keys and values."""

from dataclasses import dataclass, replace
from typing import Any

from django.http import HttpRequest, HttpResponse

from jobs import monitor
from jobs.dashboard.access import ErrorPage, page, read_filter
from jobs.dashboard.components.bulk_buttons import buttons_for_matching
from jobs.dashboard.components.filter_bar import chips
from jobs.dashboard.formatting import display_name
from jobs.dashboard.layout import panel, render_fragment
from jobs.dashboard.links import Link
from jobs.dashboard.views.filter_form import submitted_filter
from jobs.encoding import class_name
from jobs.fields import FACETS
from jobs.filters.filterset import TAG_PREFIX, Pair
from jobs.filters.text import trimmed
from jobs.monitor.snapshots import FacetGroup, TagFacet
from jobs.query import JobPhase, JobQuery, JobState
from jobs.tags import MAX_VALUE_LENGTH, checked_key, checked_text

TOP = 5
SUGGESTIONS = 10

# States and phases share the first group, which is always whole.
_FIELDS = [name for name in FACETS if name not in ("state", "phase")]
_ORDER = [JobState.SCHEDULED, *JobPhase, *list(JobState)[1:]]


@dataclass(frozen=True, slots=True)
class FacetItem:
    """One counted value. Its link adds it to the filter, or removes it if it is active."""

    parameter: str
    value: str
    text: str
    count: int
    link: Link
    active: bool


def _item(link: Link, name: str, facet: TagFacet) -> FacetItem:
    pair: Pair = (name, facet.value)
    text = class_name(facet.value) if name == "error_type" else facet.value
    return FacetItem(name, facet.value, text, facet.count, link.toggle(pair), pair in link.pairs)


@page
def facets(request: HttpRequest) -> HttpResponse:
    filters = read_filter(request.GET)
    link, query = Link.of_filter("jobs", filters), filters.query
    sidebar = panel(lambda: monitor.get_sidebar(query, top=TOP))
    context: dict[str, Any] = {"section": "jobs", "link": link, "chips": chips(link)}
    if sidebar:
        counts = {
            facet.value: facet.count
            for group in sidebar.groups
            if group.dimension in ("state", "phase")
            for facet in group.values
        }
        states = [
            _item(
                link, "phase" if name in list(JobPhase) else "state", TagFacet(name, counts[name])
            )
            for name in _ORDER
            if name in counts
        ]
        others = [g for g in sidebar.groups if g.dimension not in ("state", "phase")]
        others.sort(key=lambda group: _group_order(group, query))
        context |= {
            "sidebar": sidebar,
            "states": states,
            "groups": [_group(link, group) for group in others],
            "matching_buttons": buttons_for_matching(request, link, query, counts),
        }
    return render_fragment(request, "facets", context)


def _group_order(group: FacetGroup, query: JobQuery) -> int:
    """Sort key: dead letters' error types, then tags, then fields, then keys with unique values."""
    if group.dimension == "error_type" and query.state is JobState.DEAD_LETTERED:
        return 0
    if group.dimension in _FIELDS:
        return 2
    return 3 if group.identifier or (group.key and group.more and group.values[0].count == 1) else 1


def _group(link: Link, group: FacetGroup) -> dict[str, Any]:
    name = TAG_PREFIX + group.key if group.key else group.dimension
    return {
        "facet": group,
        "id": name.encode().hex(),
        "title": group.key or (display_name(name).capitalize() if name in FACETS else "Labels"),
        "has": _item(link, "has", TagFacet(group.key, group.jobs or 0)) if group.key else None,
        "items": [_item(link, name, facet) for facet in group.values],
    }


@page
def suggestions(request: HttpRequest) -> HttpResponse:
    """What matches the typed ``key`` and ``value``, with counts within the form's filter."""
    _, link, filters = submitted_filter(request)
    query = filters.query
    if request.GET.get("page") == "dead-letters":
        query = replace(query, state=JobState.DEAD_LETTERED)
    dimension = request.GET.get("dimension", "")
    key, text = request.GET.get("key", ""), trimmed(request.GET.get("value", ""))
    if dimension != "tag":
        # Only the sidebar's searches, which say "tag", carry a key that nobody typed.
        key = trimmed(key)
    try:
        if key:
            checked_key(key)
        if text:
            checked_text(text, "The search", MAX_VALUE_LENGTH)
    except ValueError as error:
        raise ErrorPage(400, "This search cannot be read", error) from None
    found = panel(lambda: _search(dimension, key, text, query))
    items = [_item(link, name, facet) for name, facet in found or []]
    context = {"section": "jobs", "link": link, "items": items, "timed_out": found is None}
    context["show_kinds"] = dimension == "key"
    return render_fragment(request, "suggestions", context)


def _search(dimension: str, key: str, text: str, query: JobQuery) -> list[tuple[str, TagFacet]]:
    for field in _FIELDS:
        if dimension == field:
            every = monitor.get_field_facet(field, query)
            return [(field, f) for f in every if text.casefold() in f.value.casefold()][:50]
    if dimension == "key":
        keys = monitor.suggest_keys(key, query, limit=SUGGESTIONS)
        labels = monitor.suggest_values("", key, query, limit=SUGGESTIONS // 2)
        return [*(("has", facet) for facet in keys), *(("label", facet) for facet in labels)]
    values = monitor.suggest_values(key, text, query, limit=SUGGESTIONS)
    return [(TAG_PREFIX + key if key else "label", facet) for facet in values]
