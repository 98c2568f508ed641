"""Single elements that many templates use: icons, badges, times and small bars."""

from collections.abc import Sequence
from datetime import datetime, tzinfo

from django.utils.html import escape, format_html
from django.utils.safestring import SafeString

from jobs.dashboard import formatting
from jobs.dashboard.components.charts import MIN_SEGMENT
from jobs.dashboard.links import Link


def icon(name: str) -> SafeString:
    return format_html('<svg class="icon" aria-hidden="true"><use href="#i-{}"/></svg>', name)


def badge(state: str) -> SafeString:
    """A state, phase or outcome, as its icon and its word."""
    return format_html(
        '<span class="state {}">{}{}</span>', state, icon(state), formatting.display_name(state)
    )


def bar(part: float, whole: float) -> SafeString:
    """A proportional bar. It is SVG because the content security policy rules out inline styles."""
    width = f"{100 * part / whole if whole else 0:.1f}%"
    return format_html('<svg class="bar" aria-hidden="true"><rect width="{}"/></svg>', width)


def exclude_button(link: Link | None, what: str) -> SafeString:
    """Nothing without a link, which only tags have."""
    if link is None:
        return SafeString()
    return format_html(
        '<a class="exclude" href="{0}" title="Exclude {1}" aria-label="Exclude {1}">{2}</a>',
        link,
        what,
        icon("exclude"),
    )


def when(moment: datetime, now: datetime, zone: tzinfo | None = None) -> SafeString:
    return time(moment, formatting.relative_time(moment, now), zone)


def time(moment: datetime, text: str, zone: tzinfo | None = None) -> SafeString:
    exact = formatting.exact_time(moment, zone)
    return format_html('<time datetime="{}" title="{}">{}</time>', moment.isoformat(), exact, text)


def breakable(name: str) -> SafeString:
    """A dotted name that wraps between its parts."""
    return SafeString(escape(name).replace(".", ".<wbr>").replace(":", ":<wbr>"))


def progress(done: int, total: int | None) -> SafeString:
    """The numbers, after a bar if there is a total to measure against."""
    if not total:
        return escape(f"{done:,} done" if total is None else f"{done:,} of 0")
    meter = '<progress value="{}" max="{}" aria-hidden="true"></progress>{}'
    return format_html(meter, min(done, total), total, f"{done:,} of {total:,}")


def sparkline(counts: Sequence[int], height: int = 24) -> SafeString:
    """A bar for each count, as one path in a box that is one unit wide for each."""
    top = max(counts, default=0)
    bars = "".join(
        f"M{index} {height}h.8v-{max(height * count // top, MIN_SEGMENT)}h-.8z"
        for index, count in enumerate(counts)
        if count
    )
    return format_html(
        '<svg class="sparkline failed" aria-hidden="true" viewBox="0 0 {} {}" '
        'preserveAspectRatio="none"><path d="{}"/></svg>',
        len(counts),
        height,
        bars,
    )
