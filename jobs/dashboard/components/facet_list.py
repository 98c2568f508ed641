"""A list of counted values, for the sidebar and for suggestions.

It is not a template, for the reason in ``markup``.
"""

from collections.abc import Iterable
from html import escape

from django.utils.safestring import SafeString

from jobs.dashboard.components import markup
from jobs.dashboard.links import Link, element_id
from jobs.encoding import class_name
from jobs.filters.filterset import Pair
from jobs.monitor.snapshots import TagFacet

Counted = tuple[str, TagFacet]
"""A value and its count, after the parameter that filters on it."""


def facet_list(link: Link, values: Iterable[Counted], total: int) -> SafeString:
    """Each value adds itself to the filter, or removes itself if it is active."""
    items = []
    for name, facet in values:
        pair = (name, facet.value)
        content = markup.bar(facet.count, total) + _text(pair)
        title = "Remove the filter on " * (pair in link.pairs) + facet.value
        choice = _choice(link, pair, link.toggle(pair), title, content, facet.count)
        items.append(_item("facet", pair, choice + _exclusion(link, pair)))
    return _list(items)


def suggestion_list(
    link: Link, values: Iterable[Counted], *, in_form: bool, show_kinds: bool
) -> SafeString:
    """Choosing a value that is active keeps it."""
    items = []
    for name, facet in values:
        pair = (name, facet.value)
        kind = f' <span class="muted">{"key" if name == "has" else "label"}</span>'
        content = _text(pair) + kind * show_kinds
        choice = _choice(link, pair, link.including(pair), facet.value, content, facet.count)
        if in_form:
            items.append(_item("suggestion", pair, choice))
        else:
            items.append(_item("result", pair, choice + _exclusion(link, pair)))
    return _list(items)


def _list(items: list[str]) -> SafeString:
    return SafeString(f'<ul class="values">{"".join(items)}</ul>' if items else "")


def _item(place: str, pair: Pair, content: str) -> str:
    indented = ' class="phase"' * (pair[0] == "phase")
    return f'<li id="{element_id(place, *pair)}"{indented}>{content}</li>\n'


def _choice(link: Link, pair: Pair, target: Link, title: str, content: str, count: int) -> str:
    active = ' aria-current="true"' * (pair in link.pairs)
    key = f' data-key="{escape(pair[1])}"' if pair[0] == "has" else ""
    return (
        f'<a href="{escape(str(target))}" title="{escape(title)}"{active}{key}>'
        f'{content} <span class="number">{count:,}</span></a>'
    )


def _text(pair: Pair) -> str:
    name, value = pair
    if name in ("state", "phase"):
        return markup.badge(value)
    text = class_name(value) if name == "error_type" else value
    return f'<bdi class="truncate">{escape(text)}</bdi>'


def _exclusion(link: Link, pair: Pair) -> str:
    return markup.exclude_button(link.excluding(pair), pair[1])
