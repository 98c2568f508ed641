"""The job list's facet counts, and autocomplete for tag keys and values."""

from dataclasses import dataclass, replace
from typing import Any

from django.http import HttpRequest, HttpResponse

from jobs import monitor
from jobs.dashboard.access import ErrorPage, page, read_filter
from jobs.dashboard.components.breakdown import table_link
from jobs.dashboard.components.bulk_buttons import buttons_for_matching
from jobs.dashboard.components.filter_bar import chips
from jobs.dashboard.formatting import display_name
from jobs.dashboard.layout import panel, render_fragment
from jobs.dashboard.links import Link, element_id
from jobs.dashboard.views.filter_form import submitted_filter
from jobs.encoding import class_name
from jobs.fields import FACETS
from jobs.filters.filterset import TAG_PREFIX, Pair
from jobs.filters.text import trimmed
from jobs.monitor.search.suggestions import is_searched_by_prefix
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

    id: str
    parameter: str
    value: str
    text: str
    count: int
    link: Link
    active: bool
    exclude_link: Link | None


def _item(link: Link, name: str, facet: TagFacet, place: str = "facet") -> FacetItem:
    pair: Pair = (name, facet.value)
    text = class_name(facet.value) if name == "error_type" else facet.value
    return FacetItem(
        element_id(place, *pair),
        *pair,
        text,
        facet.count,
        link.toggle(pair),
        pair in link.pairs,
        link.excluding(pair),
    )


@page
def facets(request: HttpRequest) -> HttpResponse:
    filters = read_filter(request.GET)
    link, query = Link.of_list(filters), filters.query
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
            "keys_link": table_link(link, "has"),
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
        "table_link": table_link(link, name),
        "title": group.key or (display_name(name).capitalize() if name in FACETS else "Labels"),
        "has": _item(link, "has", TagFacet(group.key, group.jobs or 0)) if group.key else None,
        "items": [_item(link, name, facet) for facet in group.values],
    }


@page
def suggestions(request: HttpRequest) -> HttpResponse:
    """What matches the typed ``key`` and ``value``, with counts within the form's filter."""
    name, link, filters = submitted_filter(request)
    query, jobs = filters.query, Link.of_filter("jobs", filters)
    if name in ("dead-letters", "failure"):
        query = replace(query, state=JobState.DEAD_LETTERED)
        jobs = jobs.set(state=JobState.DEAD_LETTERED)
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
    in_form = dimension in ("", "key")
    context: dict[str, Any] = {
        "section": "jobs",
        "link": link,
        "in_form": in_form,
        "show_kinds": dimension == "key",
    }
    found = panel(lambda: _search(dimension, key, text, query))
    if found:
        place = "suggestion" if in_form else "result"
        # Choosing a value that is active keeps it.
        context["items"] = [
            replace(_item(link, by, facet, place), link=link.including((by, facet.value)))
            for by, facet in found.values
        ]
        if found.by:
            context["table_link"] = table_link(jobs, found.by).set(search=found.text or None)
    return render_fragment(request, "suggestions", context | {"found": found})


@dataclass(frozen=True, slots=True)
class _Found:
    values: list[tuple[str, TagFacet]]
    """Each with the parameter that filters on it."""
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
