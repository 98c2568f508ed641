"""Filters and tags for the dashboard's templates."""

from datetime import datetime

from django import template
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString

from jobs.dashboard import formatting
from jobs.dashboard.components import markup
from jobs.encoding import class_name

register = template.Library()

register.filter(class_name)
register.filter("counted", formatting.count_with_noun)
register.filter("exact", formatting.exact_time)
register.filter(formatting.percent)
register.filter(formatting.short_location)
register.filter("precise", formatting.precise_duration)
register.filter("ms", formatting.milliseconds)
register.filter("exact_ms", formatting.exact_milliseconds)
register.filter("word", formatting.display_name)
register.filter(markup.icon)
register.filter(markup.badge)
register.filter(markup.bars)
register.filter(markup.breakable)


@register.filter
def number(value: int) -> str:
    return f"{value:,}"


@register.filter
def when(moment: datetime) -> SafeString:
    return markup.time(moment, formatting.relative_time(moment, timezone.now()))


@register.filter
def age(moment: datetime) -> SafeString:
    return markup.time(moment, formatting.rough_duration(timezone.now() - moment))


@register.simple_tag
def bar(part: float, whole: float) -> SafeString:
    """A proportional bar. It is SVG because the content security policy rules out inline styles."""
    width = f"{100 * part / whole if whole else 0:.1f}%"
    return format_html('<svg class="bar" aria-hidden="true"><rect width="{}"/></svg>', width)
