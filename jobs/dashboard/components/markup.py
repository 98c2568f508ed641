"""Icons, badges, times and chart bars. A page repeats them too often for template includes.

Even ``format_html`` costs several times as much as ``escape`` in an f-string.
"""

from collections.abc import Iterable
from datetime import datetime, tzinfo
from functools import cache, lru_cache
from html import escape

from django.utils.html import format_html
from django.utils.safestring import SafeString

from jobs.dashboard import formatting
from jobs.dashboard.components.charts import MIN_SEGMENT, Bar
from jobs.dashboard.links import Link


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


def bar(part: float, whole: float) -> SafeString:
    """A proportional bar. It is SVG because the content security policy rules out inline styles."""
    width = 100 * part / whole if whole else 0
    return SafeString(f'<svg class="bar" aria-hidden="true"><rect width="{width:.1f}%"/></svg>')


def exclude_button(link: Link | None, what: str) -> SafeString:
    """Nothing without a link, which only tags have."""
    if link is None:
        return SafeString()
    name = escape(f"Exclude {what}")
    return SafeString(
        f'<a class="exclude" href="{escape(str(link))}" title="{name}" aria-label="{name}">'
        f"{icon('exclude')}</a>"
    )


def when(moment: datetime, now: datetime, zone: tzinfo | None = None) -> SafeString:
    return time(moment, formatting.relative_time(moment, now), zone)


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
    meter = f'<progress value="{min(done, total)}" max="{total}" aria-hidden="true"></progress>'
    return SafeString(f"{meter}{done:,} of {total:,}")


@lru_cache(maxsize=256)
def sparkline(counts: tuple[int, ...], height: int = 24) -> SafeString:
    """A bar for each count, as one path in a box that is one unit wide for each."""
    top = max(counts, default=0)
    bars = "".join(
        f"M{index} {height}h.8v-{max(height * count // top, MIN_SEGMENT)}h-.8z"
        for index, count in enumerate(counts)
        if count
    )
    return SafeString(
        f'<svg class="sparkline failed" aria-hidden="true" viewBox="0 0 {len(counts)} {height}" '
        f'preserveAspectRatio="none"><path d="{bars}"/></svg>'
    )


def bars(chart: Iterable[Bar]) -> SafeString:
    drawn = []
    for each in chart:
        title, place = escape(each.title), f'x="{each.x}" width="{each.width}"'
        drawn += [
            f'<a href="{escape(str(each.link))}" aria-label="{title}"><title>{title}</title>',
            *(f'<rect class="{s}" {place} y="{y}" height="{h}"/>' for s, y, h in each.segments),
            f'<rect class="hit-area" {place} height="100%"/></a>',
        ]
    return SafeString("".join(drawn))
