"""A message's subject and body. They are plain text, in which no name or tag can break a line."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from django.conf import settings
from django.urls import NoReverseMatch, reverse

from jobs.alerts.content import Change, Content
from jobs.alerts.measures import Window
from jobs.alerts.rule import Rule, figure_text
from jobs.codec.encoding import class_name
from jobs.conf import config
from jobs.core.query import JobQuery
from jobs.core.states import AlertMeasure
from jobs.core.tags import JobTag
from jobs.core.wording import (
    count_with_noun,
    percent,
    printable,
    quote_if_needed,
    tag_text,
)
from jobs.filters.saved import query_string

LISTED = 10
MAX_SUBJECT = 200


@dataclass(frozen=True, slots=True)
class Style:
    escape: Callable[[str], str] = str
    """For a line that is no link."""
    link: str = "{}"
    line_break: str = "\n"


PLAIN = Style()


def subject(name: str, content: Content, style: Style = PLAIN, limit: int = MAX_SUBJECT) -> str:
    if not content.rule:
        return "[TEST] A message from Backwave"
    status = "CLEARED" if content.is_all_clear else "FIRING"
    return _cut(style.escape(f"[{status}] {printable(name)}: {summary(content)}"), limit)


def summary(content: Content) -> str:
    if not (rule := content.rule):
        return "A test message"
    if not content.changes:
        return content.ending or "nothing fires"
    firing = sum(change.is_firing for change in content.changes)
    others = (content.firing or firing) - firing
    if len(content.changes) == 1 and (firing or not others):
        return sentence(content.measured, content.changes[0])
    parts = {"firing": firing, "cleared": len(content.changes) - firing, "still firing": others}
    counts = " and ".join(f"{count:,} {word}" for word, count in parts.items() if count)
    return f"{counts}, by {quote_if_needed(rule.per or '')}"


def sentence(rule: Rule, change: Change) -> str:
    """As in: tenant=42 has 17 dead letters in 10 min."""
    if change.figure is None:
        text = f"fewer than {count_with_noun(rule.min_jobs, 'job')}"
    elif rule.measure is AlertMeasure.OLDEST_WAIT and not change.figure:
        text = "no long wait"
    else:
        text = figure_text(rule.measure, change.figure)
        text += f" among {count_with_noun(change.jobs, 'job')}" if change.jobs else ""
    text += rule.period
    return f"{tag_text(JobTag(rule.per, change.value))} has {text}" if rule.per else text


def body(name: str, content: Content, style: Style = PLAIN, limit: int = sys.maxsize) -> str:
    """The most that fits the limit. Whole parts are left out, so no link is ever cut."""

    def paragraph(lines: list[str], path: str = "") -> str:
        link = [style.link.format(url)] if path and (url := _url(path)) else []
        return style.line_break.join([*map(style.escape, lines), *link])

    if not (rule := content.rule):
        return paragraph(["This channel works."], "alerts/")
    window, full, brief = Window.ending(rule, content.until, content.since), [], []
    for change in content.changes[:LISTED]:
        line = (
            f"{'Firing' if change.is_firing else 'Cleared'}: {sentence(content.measured, change)}."
        )
        path = f"jobs/?{jobs_query_string(window, change)}" if change.is_firing else ""
        full.append(paragraph([line, *_explanation(rule, change)], path))
        brief.append(paragraph([line], path))
    each = f", for each {quote_if_needed(rule.per)}" if rule.per else ""
    time = content.until.isoformat(" ", "seconds")
    about = f"The alert {quote_if_needed(name)} fires at {rule.description}{each}. As of {time}."
    footer, link = paragraph([about], "alerts/"), paragraph([], "alerts/")
    choices = [(full[:count], footer) for count in range(len(full), 0, -1)]
    for listed, end in [*choices, (brief[:1], footer), (brief[:1], link), ([], footer)]:
        rest = replace(content, changes=content.changes[len(listed) :], firing=None)
        more = f"And {len(rest.changes):,} more: " * bool(listed) + f"{summary(rest)}."
        parts = [*listed, paragraph([more]) if rest.changes or not listed else "", end]
        if len(text := "\n\n".join(filter(None, parts))) <= limit:
            return text
    return link or _cut(paragraph([summary(content)]), limit)


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def jobs_query_string(window: Window, change: Change) -> str:
    jobs: JobQuery = window.jobs(change.value)
    if change.failure and window.rule.measure is AlertMeasure.NEW_FAILURE:
        jobs = replace(jobs, fingerprint=change.failure.fingerprint)
    return query_string(jobs) + (f"&first={window.order}" if window.order else "")


def _explanation(rule: Rule, change: Change) -> list[str]:
    lines = []
    if top := change.failure:
        what = f"{printable(class_name(top.error_type))} in {printable(top.place)}"
        if rule.measure is AlertMeasure.NEW_FAILURE:
            lines.append(f"{what} has hit {count_with_noun(top.jobs, 'job')}.")
        else:
            lines.append(
                f"{'All' if top.jobs == top.of_jobs else f'{top.jobs:,} of them'}: {what}."
            )
    these = "the slowest" if rule.measure is AlertMeasure.RUN_P95 else "the dead letters"
    lines += [
        f"{tag_text(each.tag)} is on {percent(each.share)} of {these}, "
        f"and on {percent(each.baseline)} of comparable jobs."
        for each in change.suspects
    ]
    return lines


def _url(path: str) -> str:
    """Empty without ``BASE_URL``. If that has no path, this project's mount is added."""
    if not (base := config().base_url):
        return ""
    if not urlsplit(base).path and getattr(settings, "ROOT_URLCONF", None):
        try:
            return f"{base}{reverse('backwave:overview')}{path}"
        except NoReverseMatch:
            pass
    return f"{base}/{path}"
