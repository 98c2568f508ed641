"""The jobs that each page is about, from its query string. Its saved views count the same ones."""

from jobs.core.states import JobState, Muting
from jobs.dashboard.access import bad_filter
from jobs.dashboard.components.job_set import JobSet
from jobs.dashboard.components.periods import Period
from jobs.dashboard.components.timing_scope import Scope
from jobs.filters.filterset import JobFilterSet
from jobs.monitor.selection.querysets import with_timings


def triage_scope(filters: JobFilterSet) -> JobSet:
    """What the pages of dead letters and of one failure look at, in any state."""
    jobs, query = JobSet.of(filters), filters.query
    if query.phase or query.state not in (None, JobState.DEAD_LETTERED):
        raise bad_filter(["This page shows only dead letters. Leave out state and phase."])
    if (show := filters.data.get("show")) not in (None, "muted"):
        raise bad_filter(["show can only be muted."])
    if show and (query.unmuted or query.failure_status is Muting.UNMUTED):
        raise bad_filter(["This filter leaves out muted failures. Leave out show."])
    return jobs.where(state=None, failure_status=Muting.MUTED if show else query.failure_status)


def finished_in(period: Period, filters: JobFilterSet) -> JobSet:
    """The jobs of the overview's outcomes."""
    since = max(period.since, filters.query.finished_since or period.since)
    return JobSet.of(filters).where(finished_since=since)


def timed_in(scope: Scope, filters: JobFilterSet) -> JobSet:
    """The jobs of the Timings page. Any least run time leaves out those that never ran."""
    return JobSet(with_timings(scope.query), JobSet.of(filters).as_written)
