"""One page of the list that a query string asks for, as the dashboard, API and commands show it."""

from collections.abc import Sequence
from typing import NamedTuple

from jobs.filters.cursors import Cursor, ListOrder, format_cursor
from jobs.filters.filterset import JobFilterSet
from jobs.monitor.listing import list_longest, list_newest_first, place_of
from jobs.monitor.longest_wait import list_longest_wait
from jobs.monitor.selection.protocol import Place
from jobs.monitor.values import JobSnapshot


class ListPage(NamedTuple):
    jobs: list[JobSnapshot]
    next: int | str | None
    """The next page's ``before``, if there is such a page."""


def list_page(filters: JobFilterSet, limit: int) -> ListPage:
    found = _placed(filters, limit + 1)
    jobs = [job for _, job in found[:limit]]
    return ListPage(jobs, format_cursor(found[limit - 1][0]) if found[limit:] else None)


def _placed(filters: JobFilterSet, limit: int) -> Sequence[tuple[Cursor, JobSnapshot]]:
    query, before = filters.query, filters.before
    if filters.order is ListOrder.LONGEST_WAIT:
        return list_longest_wait(query, limit, None if isinstance(before, int) else before)
    if filters.order is ListOrder.SLOWEST:
        jobs = list_longest("run_ms", query, limit, before if isinstance(before, Place) else None)
        return [(place_of("run_ms", job), job) for job in jobs]
    return [(job.id, job) for job in list_newest_first(query, limit, filters.before_id)]
