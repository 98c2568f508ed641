"""Counted values for ``parts/facet_list.html``, in the sidebar and among suggestions."""

from collections.abc import Iterable
from typing import Any

from jobs.codec.encoding import class_name
from jobs.dashboard.components.markup import exclude_button
from jobs.dashboard.links import Link, element_id
from jobs.filters.text import visible
from jobs.monitor.values import TagFacet

Counted = tuple[str, TagFacet]
"""A value and its count, after the parameter that filters on it."""


def facet_list(link: Link, values: Iterable[Counted], total: int) -> list[dict[str, Any]]:
    """Each value adds itself to the filter, or removes itself if it is active."""
    return [_item("facet", link, *each) | {"total": total} for each in values]


def suggestion_list(
    link: Link, values: Iterable[Counted], *, in_form: bool
) -> list[dict[str, Any]]:
    """Choosing a value that is active keeps it."""
    return [_item("suggestion" if in_form else "result", link, *each) for each in values]


def _item(place: str, link: Link, name: str, facet: TagFacet) -> dict[str, Any]:
    pair = (name, facet.value)
    is_active = pair in link.pairs
    removes = is_active and place == "facet"
    excluding = None if place == "suggestion" else link.excluding(pair)
    return {
        "id": element_id(place, *pair),
        "name": name,
        "value": facet.value,
        "text": class_name(facet.value) if name == "error_type" else visible(facet.value),
        "count": facet.count,
        "total": None,
        "is_active": is_active,
        "removes": removes,
        "link": link.remove(pair) if removes else link.including(pair),
        "exclude_button": exclude_button(excluding, facet.value),
    }
