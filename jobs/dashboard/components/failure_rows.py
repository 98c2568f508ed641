"""The rows of a table of failures, which start with ``parts/failure_cells.html``."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.utils import timezone

from jobs.core.query import JobQuery
from jobs.core.states import FailureStatus
from jobs.dashboard.components.failure_history import RecentFailures
from jobs.dashboard.components.filter_bar import FIXED_FILTERS
from jobs.dashboard.components.job_set import JobSet
from jobs.dashboard.links import Link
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
    """The values for the rows of a page, whose filter and period are ``here``."""

    def __init__(self, dead: JobSet, recent: RecentFailures, here: Link) -> None:
        self._recent = recent
        self._dead = dead.link
        # The failure itself says all of these.
        self._page = here.set(**dict.fromkeys(FIXED_FILTERS["failure"]))

    def dead_link(self, row: FailureRow) -> Link:
        return self._dead.set(fingerprint=row.failure.fingerprint)

    def render(self, row: FailureRow) -> dict[str, Any]:
        fingerprint = row.failure.fingerprint
        return {
            "id": f"failure-{fingerprint}",
            "failure": row.failure,
            "status": row.status,
            "link": self._page.at("failure", fingerprint),
            "dead_link": self.dead_link(row),
            "recent_jobs": row.recent_jobs,
            "recent_link": self._recent.link.set(fingerprint=fingerprint),
            "trend": self._recent.history.trends.get(fingerprint, []),
        }


def shown_status(failure: Failure) -> str:
    status = failure.status or FailureStatus.OPEN
    is_new = status is FailureStatus.OPEN and failure.first_at > timezone.now() - NEW_FOR
    return NEW if is_new else status.value
