"""One page of the list that a query string asks for, as the dashboard, API and commands show it."""

from typing import NamedTuple

from jobs.filters.filterset import JobFilterSet, format_place
from jobs.monitor.listing import list_newest_first, list_slowest_first, place_of
from jobs.monitor.selection.protocol import Place
from jobs.monitor.values import JobSnapshot


class ListPage(NamedTuple):
    jobs: list[JobSnapshot]
    next: int | str | None
    """The next page's ``before``, if there is such a page."""


def list_page(filters: JobFilterSet, limit: int) -> ListPage:
    query, before = filters.query, filters.before
    if filters.slowest:
        jobs = list_slowest_first(query, limit + 1, before if isinstance(before, Place) else None)
    else:
        jobs = list_newest_first(query, limit + 1, filters.before_id)
    if len(jobs) <= limit:
        return ListPage(jobs, None)
    last = jobs[limit - 1]
    return ListPage(jobs[:limit], format_place(place_of(last)) if filters.slowest else last.id)
