"""The small pieces that a page repeats hundreds of times, too often for template includes.

Even ``format_html`` costs several times as much as ``escape`` in an f-string.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from html import escape

from django.utils.html import format_html
from django.utils.safestring import SafeString

from jobs.dashboard import formatting
from jobs.dashboard.components.charts import Bar
from jobs.dashboard.links import Link
from jobs.filters.filterset import parameter
from jobs.tags import JobTag, JobTagPredicate

# A row shows up to FOLD_ABOVE pills; with more, it shows SHOWN and folds the rest.
FOLD_ABOVE = 9
SHOWN = 7
# A job may have any number of tags. Its own page shows them all.
MAX_FOLDED = 100


@cache
def icon(name: str) -> SafeString:
    return format_html('<svg class="icon" aria-hidden="true"><use href="#i-{}"/></svg>', name)


@cache
def badge(state: str) -> SafeString:
    """A state, phase or outcome, as its icon and its word."""
    return format_html(
        '<span class="state {}">{}{}</span>', state, icon(state), formatting.word(state)
    )


def time(moment: datetime, text: str) -> SafeString:
    exact, text = escape(formatting.exact(moment)), escape(text)
    return SafeString(f'<time datetime="{moment.isoformat()}" title="{exact}">{text}</time>')


def pill(
    tag: JobTag | JobTagPredicate, href: object, *, active: bool = False, count: int | None = None
) -> SafeString:
    """A keyed tag has two parts and a label one, so the label ``a=b`` cannot pass for a key."""
    key, value = escape(tag.key or ""), escape(tag.value or "")
    parts = f'<bdi class="value">{value or "any"}</bdi>'
    if tag.key is None:
        kind, name = "label", f"label {value}"
    else:
        kind = "keyed" if value else "keyed any"
        name = f"{key} = {value}" if value else f"{key} with any value"
        parts = f'<bdi class="key">{key}</bdi> {parts}'
    if count is not None:
        parts += f' <span class="count">×{count:,}</span>'
    if active:
        kind, name = f"{kind} active", f"Remove the filter on {name}"
    target = escape(str(href))
    return SafeString(f'<a class="pill {kind}" href="{target}" title="{name}">{parts}</a>')


def rectangles(shapes: Iterable[tuple[str, str, str, str]]) -> SafeString:
    """Each shape is four numbers: x, y, width and height."""
    drawn = (f'<rect x="{x}" y="{y}" width="{w}" height="{h}"/>' for x, y, w, h in shapes)
    return SafeString("".join(drawn))


def bars(chart: Iterable[Bar]) -> SafeString:
    drawn = []
    for bar in chart:
        title, place = escape(bar.title), f'x="{bar.x}" width="{bar.width}"'
        drawn += [
            f'<a href="{escape(str(bar.link))}" aria-label="{title}"><title>{title}</title>',
            *(f'<rect class="{s}" {place} y="{y}" height="{h}"/>' for s, y, h in bar.segments),
            f'<rect class="target" {place} height="100%"/></a>',
        ]
    return SafeString("".join(drawn))


@dataclass(frozen=True, slots=True)
class FoldedPills:
    shown: SafeString
    folded: SafeString
    more: int
    left_out: int


class Pills:
    """Draws tags as links that toggle them in one filter. Each is drawn once per page."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._drawn: dict[JobTag, SafeString] = {}

    def draw(self, tags: Iterable[JobTag]) -> SafeString:
        return SafeString(" ".join([self._drawn.get(tag) or self._pill(tag) for tag in tags]))

    def fold(self, tags: Iterable[JobTag]) -> FoldedPills:
        """Active tags first, then keyed tags, then labels."""
        ordered = sorted(tags, key=lambda tag: not self._is_active(tag))
        cut = SHOWN if len(ordered) > FOLD_ABOVE else FOLD_ABOVE
        rest = ordered[cut:]
        return FoldedPills(
            self.draw(ordered[:cut]),
            self.draw(rest[:MAX_FOLDED]),
            len(rest),
            len(rest[MAX_FOLDED:]),
        )

    def _pill(self, tag: JobTag) -> SafeString:
        self._drawn[tag] = pill(tag, self._link.toggle(parameter(tag)), active=self._is_active(tag))
        return self._drawn[tag]

    def _is_active(self, tag: JobTag) -> bool:
        return parameter(tag) in self._link.pairs
