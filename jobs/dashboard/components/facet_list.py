"""A list of counted values, for the sidebar and for suggestions.

It is not a template, for the reason in ``markup``.
"""

from collections.abc import Iterable
from functools import lru_cache
from html import escape

from django.utils.safestring import SafeString

from jobs.codec.encoding import class_name
from jobs.dashboard.components import markup
from jobs.dashboard.links import Link, element_id
from jobs.filters.filterset import Pair
from jobs.monitor.values import TagFacet

Counted = tuple[str, TagFacet]
"""A value and its count, after the parameter that filters on it."""

_COUNT_START, _COUNT_END = ' <span class="number">', "</span></a>"


def facet_list(link: Link, values: Iterable[Counted], total: int) -> SafeString:
    """Each value adds itself to the filter, or removes itself if it is active."""
    items = []
    for name, facet in values:
        start, text, end = _around_count(link, (name, facet.value))
        items.append(f"{start}{markup.bar(facet.count, total)}{text}{facet.count:,}{end}")
    return _list(items)


@lru_cache(maxsize=1024)
def _around_count(link: Link, pair: Pair) -> tuple[str, str, str]:
    """An item without its bar and its count, which are all that a refresh changes."""
    title = "Remove the filter on " * (pair in link.pairs) + pair[1]
    start = _item_start("facet", pair) + _choice_start(link, pair, link.toggle(pair), title)
    return start, f"{_text(pair)}{_COUNT_START}", f"{_COUNT_END}{_exclusion(link, pair)}</li>\n"


def suggestion_list(
    link: Link, values: Iterable[Counted], *, in_form: bool, show_kinds: bool
) -> SafeString:
    """Choosing a value that is active keeps it."""
    items = []
    for name, facet in values:
        pair = (name, facet.value)
        kind = f' <span class="muted">{"key" if name == "has" else "label"}</span>'
        items.append(
            _item_start("suggestion" if in_form else "result", pair)
            + _choice_start(link, pair, link.including(pair), facet.value)
            + f"{_text(pair)}{kind * show_kinds}{_COUNT_START}{facet.count:,}{_COUNT_END}"
            + f"{'' if in_form else _exclusion(link, pair)}</li>\n"
        )
    return _list(items)


def _list(items: list[str]) -> SafeString:
    return SafeString(f'<ul class="values">{"".join(items)}</ul>' if items else "")


def _item_start(place: str, pair: Pair) -> str:
    indented = ' class="phase"' * (pair[0] == "phase")
    return f'<li id="{element_id(place, *pair)}"{indented}>'


def _choice_start(link: Link, pair: Pair, target: Link, title: str) -> str:
    active = ' aria-current="true"' * (pair in link.pairs)
    key = f' data-key="{escape(pair[1])}"' if pair[0] == "has" else ""
    return f'<a href="{escape(str(target))}" title="{escape(title)}"{active}{key}>'


def _text(pair: Pair) -> str:
    name, value = pair
    if name in ("state", "phase"):
        return markup.badge(value)
    text = class_name(value) if name == "error_type" else value
    return f'<bdi class="truncate">{escape(text)}</bdi>'


def _exclusion(link: Link, pair: Pair) -> str:
    return markup.exclude_button(link.excluding(pair), pair[1])
