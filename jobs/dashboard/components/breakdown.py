"""A table of outcomes per value, on the overview and on a page of its own.

A table is named by the parameter that its rows filter on: ``tag.KEY``, ``label``, ``has`` for the
tag keys, or a field such as ``queue``.
"""

from dataclasses import dataclass
from typing import Any, get_args

from django.http import HttpRequest, QueryDict
from django.utils.safestring import SafeString

from jobs import monitor
from jobs.core.fields import FACETS
from jobs.core.query import JobQuery
from jobs.core.states import JobState
from jobs.core.tags import MAX_VALUE_LENGTH, JobTag, checked_key, checked_text
from jobs.dashboard.access import bad_filter
from jobs.dashboard.components.markup import exclude_button
from jobs.dashboard.components.pills import PillRenderer
from jobs.dashboard.formatting import display_name
from jobs.dashboard.links import Link, element_id
from jobs.errors import QueryTimeout
from jobs.filters.filterset import TAG_PREFIX
from jobs.monitor.breakdown import MIN_JOBS, count_unlistable
from jobs.monitor.values import BreakdownOrder, BreakdownRow

_DIMENSIONS = {"has": "key"}
# The sidebar lists states and phases whole, and they have no failure rate.
_TABLES = ["label", "has", *(name for name in FACETS if name not in ("state", "phase"))]


@dataclass(frozen=True, slots=True)
class Row:
    id: str
    counts: BreakdownRow
    pill: SafeString | None
    jobs_link: Link
    dead_link: Link
    values_link: Link | None
    """For a tag key: the table of its values."""
    exclude_button: SafeString
    is_rated: bool
    """Whether enough of its jobs have ended for the failure rate to rank it."""


def table_link(link: Link, by: str) -> Link:
    """The full table, within the filter of ``link``."""
    return link.at("breakdown").set(by=by)


def title(by: str) -> str:
    if by.startswith(TAG_PREFIX):
        return by.removeprefix(TAG_PREFIX)
    return "tag key" if by == "has" else display_name(by)


def read_table(parameters: QueryDict) -> tuple[str, str]:
    """Which table to show, and what to search it for."""
    by, search = parameters.get("by", "has"), parameters.get("search", "")
    try:
        if by.startswith(TAG_PREFIX):
            checked_key(by.removeprefix(TAG_PREFIX))
        elif by not in _TABLES:
            raise ValueError(f"by is {TAG_PREFIX}KEY, or one of {', '.join(_TABLES)}.")
        return by, search and checked_text(search, "search", MAX_VALUE_LENGTH)
    except ValueError as error:
        raise bad_filter([error]) from None


def count_values(by: str, query: JobQuery, search: str) -> int:
    dimension, key = _dimension(by)
    if key and count_unlistable(key, query, search):
        raise QueryTimeout("There are too many values to count.")
    return monitor.get_breakdown_page(dimension, query, key=key, search=search, limit=0).total


def _dimension(by: str) -> tuple[str, str | None]:
    if by.startswith(TAG_PREFIX):
        return "tag", by.removeprefix(TAG_PREFIX)
    return _DIMENSIONS.get(by, by), None


def read_sort(request: HttpRequest, default: BreakdownOrder) -> BreakdownOrder:
    orders: tuple[BreakdownOrder, ...] = get_args(BreakdownOrder)
    for order in orders:
        if order == request.GET.get("sort", default):
            return order
    raise bad_filter([f"sort is one of {', '.join(orders)}."])


def breakdown_table(
    by: str,
    query: JobQuery,
    jobs: Link,
    here: Link,
    *,
    sort: BreakdownOrder,
    limit: int,
    offset: int = 0,
    search: str = "",
    min_jobs: int = MIN_JOBS,
) -> dict[str, Any]:
    """``jobs`` lists the query's jobs, and ``here`` is the page that shows the table."""
    orders = _orders(by, query)
    sort = sort if sort in orders else orders[-1]
    dimension, key = _dimension(by)
    if key and (too_many := count_unlistable(key, query, search)):
        return {"title": title(by), "too_many": too_many, "total": 0, "sort": sort}
    found = monitor.get_breakdown_page(
        dimension,
        query,
        key=key,
        search=search,
        order=sort,
        min_jobs=min_jobs,
        limit=limit,
        offset=offset,
    )

    pills = PillRenderer()

    def row(counts: BreakdownRow) -> Row:
        pair = (by, counts.value)
        link = jobs.including(pair)
        tag = JobTag(key, counts.value) if key or by == "label" else None
        return Row(
            id=element_id("value", *pair),
            counts=counts,
            pill=pills.render(tag, link) if tag else None,
            jobs_link=link,
            dead_link=link.set(state=JobState.DEAD_LETTERED),
            values_link=table_link(jobs, TAG_PREFIX + counts.value) if by == "has" else None,
            exclude_button=exclude_button(here.excluding(pair), counts.value),
            is_rated=counts.succeeded + counts.dead_lettered >= min_jobs,
        )

    rows = [row(counts) for counts in found.rows]
    return {
        "title": title(by),
        "rows": rows,
        "unranked": [row(counts) for counts in found.unranked],
        "total": found.total,
        "sort": sort,
        "columns": {order: here.set(sort=order) for order in orders},
        "min_jobs": min_jobs,
        "has_unrated": "failure_rate" in orders
        and any(row.counts.dead_lettered and not row.is_rated for row in rows),
    }


def _orders(by: str, query: JobQuery) -> list[BreakdownOrder]:
    """The columns that say something. A job that succeeded has no error, and no other state."""
    if query.state or query.phase:
        return ["jobs"]
    if query.error_type or by == "error_type":
        return ["jobs", "dead_letters"]
    return ["jobs", "dead_letters", "failure_rate"]
