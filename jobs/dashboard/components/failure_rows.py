"""The rows of a table of failures, for ``parts/failure_cells.html``."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

from django.utils import timezone
from django.utils.safestring import SafeString

from jobs.dashboard.components import charts, markup
from jobs.dashboard.components.failure_history import RecentFailures
from jobs.dashboard.links import Link
from jobs.monitor.triage.failures import Failure, count_dead_letters, load_failures
from jobs.query import JobQuery, JobState
from jobs.states import FailureStatus

NEW = "new"
NEW_FOR = timedelta(hours=24)


@dataclass(frozen=True)
class FailureRow:
    failure: Failure
    recent: RecentFailures
    here: Link
    """The filter and the period of the page that shows it."""

    @cached_property
    def status(self) -> str:
        return shown_status(self.failure)

    @property
    def trend(self) -> list[int]:
        return self.recent.history.trends.get(self.failure.fingerprint, [])

    @property
    def sparkline(self) -> SafeString:
        return markup.rectangles(charts.sparkline(self.trend))

    @property
    def recent_jobs(self) -> int:
        return self.recent.history.jobs_by_fingerprint.get(self.failure.fingerprint, 0)

    @property
    def recent_link(self) -> Link:
        return self.recent.link.set(fingerprint=self.failure.fingerprint)

    @cached_property
    def dead_link(self) -> Link:
        jobs = self.here.at("jobs").set(period=None, state=JobState.DEAD_LETTERED)
        return jobs.set(fingerprint=self.failure.fingerprint)

    @property
    def page_link(self) -> Link:
        # The failure itself says all of these.
        implied = dict.fromkeys(("state", "phase", "wire_name", "error_type", "fingerprint"))
        return self.here.set(**implied).at("failure", self.failure.fingerprint)


def failure_rows(query: JobQuery, recent: RecentFailures, here: Link) -> list[FailureRow]:
    """Every failure with dead letters in the query, or with recent failed attempts. Unsorted."""
    counts = dict.fromkeys(recent.history.jobs_by_fingerprint, 0) | count_dead_letters(query)
    return [FailureRow(failure, recent, here) for failure in load_failures(counts)]


def shown_status(failure: Failure) -> str:
    is_new = failure.status is FailureStatus.OPEN and failure.first_at > timezone.now() - NEW_FOR
    return NEW if is_new else failure.status.value
