"""Jobs, and their counts and timings."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta

from jobs import monitor
from jobs.core.fields import FACETS
from jobs.core.query import LONG_AGO, JobQuery
from jobs.endpoints.calling import (
    BadRequest,
    Limit,
    Offset,
    Page,
    Results,
    by_offset,
    endpoint,
    found,
    reading,
    values_of,
)
from jobs.endpoints.shapes import Next
from jobs.errors import InvalidTag
from jobs.filters import grouping
from jobs.filters.filterset import JobFilterSet
from jobs.filters.paging import list_page
from jobs.monitor.searches import searchable_by
from jobs.monitor.selection.querysets import checked_facet_key
from jobs.monitor.sensitive import get_permitted_data
from jobs.monitor.timings.comparison import Change, Side, compare, has_failure_rate
from jobs.monitor.timings.percentiles import ORDERS, TimingsPage, get_timings_page
from jobs.monitor.values import (
    AttemptSnapshot,
    BreakdownOrder,
    BreakdownRow,
    Bucket,
    Grouping,
    JobSnapshot,
    SensitiveData,
    Sidebar,
    TagFacet,
    TimeField,
    Timings,
)
from jobs.operations.audit import record_view

if TYPE_CHECKING:
    FacetField = str
    TimingsOrder = str
else:
    FacetField, TimingsOrder = Literal[*FACETS], Literal[*ORDERS]

Key = Annotated[str, Meta(description="A tag's key, such as tenant. Empty for labels.")]
By = Annotated[str, Meta(description=f"{grouping.FORMS}.")]
Minutes = Annotated[int, Meta(ge=1, le=527_040, description="The length of each period.")]
Periods = Annotated[int, Meta(ge=1, le=200, description="How many, ending now.")]


@dataclass(frozen=True)
class JobDetail(JobSnapshot):
    history: list[AttemptSnapshot] = field(default_factory=list)
    external_ids: list[str] = field(default_factory=list)
    sensitive_data: SensitiveData | None = None


@dataclass(frozen=True)
class TimingsReply:
    total: Timings
    results: list[Timings]
    next: Next | None


@endpoint("GET jobs/", page="jobs/")
def list_jobs(filters: JobFilterSet, *, limit: Limit = 50) -> Page[JobSnapshot]:
    """The jobs that match, newest first. In the filter, first=slowest or first=longest_wait
    changes the order."""
    jobs, before = list_page(filters, limit)
    return Page(jobs, Next("before", before) if before else None)


@endpoint("GET jobs/{id}/", page="jobs/{id}/", audits=True)
def get_job(user: Any, id: int) -> JobDetail:
    """One job with its attempts. Its sensitive data is there as far as the user may see it, and
    that is noted in the audit log."""
    parts = searchable_by(user)
    with reading():
        job, sensitive = found(monitor.get_job(id), "job"), get_permitted_data(id, parts)
        history, ids = monitor.list_attempts(id), monitor.list_external_ids(id)
    if sensitive:
        record_view(id, sensitive, parts, actor=user)
    return JobDetail(**values_of(job), history=history, external_ids=ids, sensitive_data=sensitive)


@endpoint("GET facets/", page="jobs/")
def get_facet(
    query: JobQuery,
    *,
    key: Key | None = None,
    field: FacetField | None = None,
    limit: Limit = 50,
    offset: Offset = 0,
) -> Page[TagFacet]:
    """Exact counts of the matching jobs per value of a tag key or of a field, most common first.
    This answers whose jobs they are."""
    if field and key is None:
        return by_offset(monitor.get_field_facet(field, query), offset, limit)
    if field or key is None:
        advice = "Write key=tenant for a key's values, key= for labels, or field=state."
        raise BadRequest({"key": advice})
    facets = monitor.get_tag_facet(_checked_key(key), query, limit=offset + limit + 1)
    return by_offset(facets, offset, limit)


@endpoint("GET counts/")
def get_counts(query: JobQuery, *, limit: Limit = 6) -> Sidebar:
    """The number of matching jobs, and the most common values of every field and key."""
    return monitor.get_sidebar(query, top=limit)


@endpoint("GET suggestions/")
def suggest(
    query: JobQuery, *, key: Key | None = None, text: str = "", limit: Limit = 10
) -> Results[TagFacet]:
    """A key's values that hold the text in any letter case. Without a key, the keys that do."""
    if key is None:
        return Results(monitor.suggest_keys(text, query, limit=limit))
    return Results(monitor.suggest_values(_checked_key(key), text, query, limit=limit))


@endpoint("GET breakdown/")
def get_breakdown(
    query: JobQuery, *, by: By, sort: BreakdownOrder = "jobs", limit: Limit = 50, offset: Offset = 0
) -> Page[BreakdownRow]:
    """The jobs, successes and dead letters of each value."""
    dimension, key = _grouping(by)
    dimension = "label" if (dimension, key) == ("tag", "") else dimension
    page = monitor.get_breakdown_page(
        dimension, query, key=key or None, order=sort, limit=limit, offset=offset
    )
    return Page(page.rows, Next("offset", offset + limit) if offset + limit < page.total else None)


@endpoint("GET histogram/")
def get_histogram(
    query: JobQuery, *, field: TimeField = "finished", minutes: Minutes = 60, periods: Periods = 24
) -> Results[Bucket]:
    """The matching jobs by state, in each period."""
    return Results(monitor.get_histogram(field, edges(minutes, periods), query))


@endpoint("GET timings/", page="timings/")
def get_timings(
    query: JobQuery,
    *,
    by: By | None = None,
    sort: TimingsOrder = "worker_ms",
    limit: Limit = 50,
    offset: Offset = 0,
) -> TimingsReply:
    """Exact percentiles of run time and wait, in milliseconds, and worker time: of the matching
    jobs, and per value of by. This answers whose jobs are slow."""
    page = TimingsPage([], 0)
    if by is not None:
        page = get_timings_page(_grouping(by), query, order=sort, limit=limit, offset=offset)
    next = Next("offset", offset + limit) if offset + limit < page.total else None
    return TimingsReply(monitor.get_timings(query), page.rows, next)


@endpoint("GET timings/compare/")
def compare_timings(
    query: JobQuery,
    *,
    old: str | None = None,
    new: str | None = None,
    by: By = "wire_name",
    limit: Limit = 50,
    offset: Offset = 0,
) -> Page[Change]:
    """Run time and failure rate per value, real changes first: between the releases old and new,
    or else between the time from finished_since and as long before it."""
    if old and new:
        before, after = replace(query, release=old), replace(query, release=new)
    elif query.finished_since and not (old or new):
        since, until = max(query.finished_since, LONG_AGO), query.finished_until or monitor.now()
        since = min(since, until := max(min(until, monitor.now()), LONG_AGO))
        before = replace(query, finished_since=since - (until - since), finished_until=since)
        after = replace(query, finished_since=since, finished_until=until)
    else:
        raise BadRequest({"old": "Name the releases old and new, or give finished_since."})
    rates = has_failure_rate(query) and by not in ("state", "error_type")
    changes = compare(_grouping(by), Side.of(before), Side.of(after), rates=rates)
    return by_offset(changes, offset, limit)


def edges(minutes: int, periods: int) -> list[datetime]:
    end = monitor.now().replace(microsecond=0) + timedelta(seconds=1)
    return [end - timedelta(minutes=minutes * back) for back in range(periods, -1, -1)]


def _grouping(by: str) -> Grouping:
    try:
        return grouping.parse_grouping(by)
    except ValueError as error:
        raise BadRequest({"by": str(error)}) from None


def _checked_key(key: str) -> str:
    try:
        return checked_facet_key(key)
    except InvalidTag as error:
        raise BadRequest({"key": str(error)}) from None
