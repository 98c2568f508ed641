"""The rows of a table of failures. ``markup`` says why their cells are not a template."""

from dataclasses import dataclass
from datetime import timedelta
from html import escape

from django.utils import timezone
from django.utils.safestring import SafeString

from jobs.codec.encoding import class_name
from jobs.core.query import JobQuery
from jobs.core.states import FailureStatus, JobState
from jobs.dashboard.components import markup
from jobs.dashboard.components.failure_history import RecentFailures
from jobs.dashboard.formatting import short_location
from jobs.dashboard.links import Link, route
from jobs.monitor.triage.failures import Failure, count_dead_letters, load_failures

NEW = "new"
NEW_FOR = timedelta(hours=24)


@dataclass(frozen=True, slots=True)
class FailureRow:
    failure: Failure
    status: str
    recent_jobs: int


def failure_rows(query: JobQuery, recent: RecentFailures) -> list[FailureRow]:
    """Every failure with dead letters in the query, or with recent failed attempts. Unsorted."""
    recent_jobs = recent.history.jobs_by_fingerprint
    failures = load_failures(dict.fromkeys(recent_jobs, 0) | count_dead_letters(query))
    return [FailureRow(f, shown_status(f), recent_jobs.get(f.fingerprint, 0)) for f in failures]


class FailureCells:
    """Renders the rows of a page, whose filter and period are ``here``."""

    def __init__(self, recent: RecentFailures, here: Link) -> None:
        self._recent = recent
        self._now, self._zone = timezone.now(), timezone.get_current_timezone()
        self._dead = here.at("jobs").set(period=None, state=JobState.DEAD_LETTERED)
        # The failure itself says all of these.
        implied = dict.fromkeys(("state", "phase", "wire_name", "error_type", "fingerprint"))
        self._page = here.set(**implied)
        self._pages = route("failure", "-").removesuffix("-/")

    def dead_link(self, row: FailureRow) -> Link:
        return self._dead.set(fingerprint=row.failure.fingerprint)

    def render(self, row: FailureRow) -> dict[str, SafeString]:
        """``cells`` is what every such table starts with: the name and the two counts."""
        failure = row.failure
        dead = _count(failure.dead_letters, self.dead_link(row))
        recent = _count(row.recent_jobs, self._recent.link.set(fingerprint=failure.fingerprint))
        trend = self._recent.history.trends.get(failure.fingerprint, [])
        return {
            "id": markup.escaped(f"failure-{failure.fingerprint}"),
            "cells": SafeString(
                f'<th scope="row">{self._name(row)}</th>\n'
                f'<td class="number total">{dead}</td>\n<td class="number">{recent}</td>'
            ),
            "sparkline": markup.sparkline(tuple(trend)),
            "first_seen": markup.when(failure.first_at, self._now, self._zone),
            "last_seen": markup.when(failure.last_at, self._now, self._zone),
        }

    def _name(self, row: FailureRow) -> str:
        failure, title, place, status = row.failure, row.failure.error_type, "", ""
        if failure.location:
            title += f" in {failure.location}"
            place = f' <bdi class="muted">{escape(short_location(failure.location))}</bdi>'
        if row.status != FailureStatus.OPEN:
            status = f' <span class="status {row.status}">{row.status}</span>'
        url = escape(str(Link(f"{self._pages}{failure.fingerprint}/", self._page.pairs)))
        return (
            f'<a class="group" href="{url}" title="{escape(title)}"><span class="group-title">'
            f'<span class="error truncate">{escape(class_name(failure.error_type))}</span>{status}'
            f'</span>\n<span class="group-place truncate"><bdi>{escape(failure.wire_name)}</bdi>'
            f"{place}</span></a>"
        )


def _count(jobs: int, link: Link) -> str:
    if not jobs:
        return '<span class="muted">0</span>'
    return f'<a class="link" href="{escape(str(link))}">{jobs:,}</a>'


def shown_status(failure: Failure) -> str:
    is_new = failure.status is FailureStatus.OPEN and failure.first_at > timezone.now() - NEW_FOR
    return NEW if is_new else failure.status.value
