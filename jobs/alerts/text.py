"""A message's subject and body. They are plain text, in which no name or tag can break a line."""

from dataclasses import replace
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
MAX_SUBJECT_LENGTH = 200


def subject(name: str, content: Content) -> str:
    if not content.rule:
        return "[TEST] A message from Backwave"
    status = "FIRING" if content.changes[0].is_firing else "CLEARED"
    text = f"[{status}] {printable(name)}: {summary(content)}"
    return text if len(text) <= MAX_SUBJECT_LENGTH else f"{text[: MAX_SUBJECT_LENGTH - 1]}…"


def summary(content: Content) -> str:
    if not (rule := content.rule):
        return "A test message"
    if len(content.changes) == 1:
        return sentence(rule, content.changes[0])
    firing = sum(change.is_firing for change in content.changes)
    parts = {"firing": firing, "cleared": len(content.changes) - firing}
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


def body(name: str, content: Content) -> str:
    if not (rule := content.rule):
        return f"This channel works.\n{_url('alerts/')}".strip()
    window, paragraphs = Window.ending(rule, content.until), []
    for change in content.changes[:LISTED]:
        lines = [f"{'Firing' if change.is_firing else 'Cleared'}: {sentence(rule, change)}."]
        if change.is_firing:
            lines += [
                *_explanation(rule, change),
                _url(f"jobs/?{jobs_query_string(window, change)}"),
            ]
        paragraphs.append("\n".join(filter(None, lines)))
    if rest := content.changes[LISTED:]:
        paragraphs.append(f"And {len(rest):,} more: {summary(replace(content, changes=rest))}.")
    each = f", for each {quote_if_needed(rule.per)}" if rule.per else ""
    time = content.until.isoformat(" ", "seconds")
    footer = f"The alert {quote_if_needed(name)} fires at {rule.description}{each}. As of {time}."
    return "\n\n".join([*paragraphs, f"{footer}\n{_url('alerts/')}".strip()])


def jobs_query_string(window: Window, change: Change) -> str:
    jobs: JobQuery = window.jobs(change.value)
    if change.failure and window.rule.measure is AlertMeasure.NEW_FAILURE:
        jobs = replace(jobs, fingerprint=change.failure.fingerprint)
    order = "&first=slowest" if window.rule.measure is AlertMeasure.RUN_P95 else ""
    return query_string(jobs) + order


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
