"""What a saved view's row says: the count and the period that its page would show now."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from jobs import monitor
from jobs.dashboard.components.action_counts import Count
from jobs.dashboard.components.breakdown import count_values, read_table
from jobs.dashboard.components.job_set import JobSet
from jobs.dashboard.components.page_jobs import finished_in, timed_in, triage_scope
from jobs.dashboard.components.periods import read_period
from jobs.dashboard.components.timing_scope import read_scope, read_sides
from jobs.dashboard.links import Link
from jobs.filters.filterset import JobFilterSet
from jobs.monitor.selection.querysets import with_timings


@dataclass(frozen=True, slots=True)
class Summary:
    options: list[tuple[str, str]]
    """What the page's own parameters make of the filter, as a key and a value each."""
    count: Callable[[], list[Count]]
    """A comparison has one for each side."""


def summarise(page: str, filters: JobFilterSet, url: Link) -> Summary:
    """Raises ``ErrorPage`` if the page would refuse these parameters."""
    return _PAGES[page](filters, url)


def _counting(noun: str, *sets: JobSet) -> Callable[[], list[Count]]:
    return lambda: [Count(noun, jobs.count, jobs.link) for jobs in sets]


def _job_list(filters: JobFilterSet, url: Link) -> Summary:
    count = partial(monitor.count_jobs, filters.query)
    first = [("first", filters.order.replace("_", " "))] * ("first" in filters.data)
    return Summary(first, lambda: [Count("job", count(), url)])


def _dead_letters(filters: JobFilterSet, url: Link) -> Summary:
    options = [("failures", "muted")] * ("show" in filters.data)
    if "period" in filters.data:
        options.append(("history", f"last {read_period(filters.data).text}"))
    return Summary(options, _counting("dead letter", triage_scope(filters).dead_letters()))


def _overview(filters: JobFilterSet, url: Link) -> Summary:
    period = read_period(filters.data)
    options = [("finished", f"last {period.text}"), *_by(filters)]
    return Summary(options, _counting("job", finished_in(period, filters)))


def _timings(filters: JobFilterSet, url: Link) -> Summary:
    scope = read_scope(filters)
    period = [] if filters.query.finished_since else [("period", scope.period.text)]
    return Summary([*period, *_by(filters)], _counting("job", timed_in(scope, filters)))


def _comparison(filters: JobFilterSet, url: Link) -> Summary:
    scope = read_scope(filters)
    before, after = read_sides(filters, scope)
    if before.release != after.release:
        compared = ("releases", f"{before.release} → {after.release}")
    else:
        length = "its times" if filters.query.finished_since else scope.period.text
        compared = ("period", f"{length}, and the one before")
    sides = (JobSet(with_timings(side), {}) for side in (before, after))
    return Summary([compared, *_by(filters)], _counting("job", *sides))


def _breakdown(filters: JobFilterSet, url: Link) -> Summary:
    by, search = read_table(filters.data)
    options = [("by", by), *[("search", search)] * bool(search)]
    return Summary(options, lambda: [Count("value", count_values(by, filters.query, search), url)])


def _by(filters: JobFilterSet) -> list[tuple[str, str]]:
    return [("by", by)] if (by := filters.data.get("by")) else []


_PAGES = {
    "jobs": _job_list,
    "dead-letters": _dead_letters,
    "failure": _dead_letters,
    "overview": _overview,
    "timings": _timings,
    "comparison": _comparison,
    "breakdown": _breakdown,
}
