"""Icons, badges, times and chart bars. A page repeats them too often for template includes.

Even ``format_html`` costs several times as much as ``escape`` in an f-string.
"""

from collections.abc import Iterable
from datetime import datetime, tzinfo
from functools import cache
from html import escape

from django.utils.html import format_html
from django.utils.safestring import SafeString

from jobs.dashboard import formatting
from jobs.dashboard.components.charts import Bar


@cache
def icon(name: str) -> SafeString:
    return format_html('<svg class="icon" aria-hidden="true"><use href="#i-{}"/></svg>', name)


@cache
def badge(state: str) -> SafeString:
    """A state, phase or outcome, as its icon and its word."""
    return format_html(
        '<span class="state {}">{}{}</span>', state, icon(state), formatting.display_name(state)
    )


def escaped(text: str) -> SafeString:
    """Escape text for a template, faster than autoescaping does."""
    return SafeString(escape(text))


def time(moment: datetime, text: str, zone: tzinfo | None = None) -> SafeString:
    exact_time, text = escape(formatting.exact_time(moment, zone)), escape(text)
    return SafeString(f'<time datetime="{moment.isoformat()}" title="{exact_time}">{text}</time>')


def breakable(name: str) -> SafeString:
    """A dotted name that wraps between its parts."""
    return SafeString(escape(name).replace(".", ".<wbr>").replace(":", ":<wbr>"))


def progress(done: int, total: int | None) -> SafeString:
    """The numbers, after a bar if there is a total to measure against."""
    if not total:
        return SafeString(f"{done:,} done" if total is None else f"{done:,} of 0")
    bar = f'<progress value="{min(done, total)}" max="{total}" aria-hidden="true"></progress>'
    return SafeString(f"{bar}{done:,} of {total:,}")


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
            f'<rect class="hit-area" {place} height="100%"/></a>',
        ]
    return SafeString("".join(drawn))
