"""Filters and tags for the dashboard's templates."""

from datetime import datetime

from django import template
from django.utils import timezone
from django.utils.safestring import SafeString

from jobs.codec.encoding import class_name
from jobs.dashboard import formatting
from jobs.dashboard.components import markup
from jobs.filters.text import visible

register = template.Library()

register.filter(class_name)
register.filter("counted", formatting.count_with_noun)
register.filter("exact", formatting.exact_time)
register.filter(formatting.percent)
register.filter(formatting.short_location)
register.filter("precise", formatting.precise_duration)
register.filter("rough", formatting.rough_duration)
register.filter(visible)
register.filter("ms", formatting.milliseconds)
register.filter("exact_ms", formatting.exact_milliseconds)
register.filter("word", formatting.display_name)
register.filter(markup.icon)
register.filter(markup.badge)
register.filter(markup.breakable)
register.filter(markup.sparkline)
register.simple_tag(markup.bar)


@register.filter
def number(value: int) -> str:
    return f"{value:,}"


@register.filter
def when(moment: datetime) -> SafeString:
    return markup.when(moment, timezone.now())


@register.filter
def age(moment: datetime) -> SafeString:
    return markup.time(moment, formatting.rough_duration(timezone.now() - moment))
