"""Why jobs fail or are slow: failures, suspects, messages and searches."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from msgspec import Meta

from jobs import monitor
from jobs.core.query import JobQuery
from jobs.core.states import FailureStatus
from jobs.endpoints.calling import (
    Changed,
    Limit,
    Offset,
    Page,
    Reason,
    Results,
    by_offset,
    endpoint,
    found,
)
from jobs.endpoints.job_reads import Minutes, Periods, edges
from jobs.monitor.access import require
from jobs.monitor.searches import PARTS, Search, get_search, searchable_by
from jobs.monitor.triage.failures import Failure
from jobs.monitor.triage.history import FailurePeriod
from jobs.monitor.values import Suspect
from jobs.operations import searching
from jobs.operations.audit import record_error_view
from jobs.operations.failures import set_status

SEARCH_SECONDS = 10

Part = Literal["error", "log", "payload", "output"]
Among = Annotated[
    Literal["dead_letters", "slowest"], Meta(description="Which of the matching jobs to explain.")
]
Selectable = Annotated[bool, Meta(description="Keep each group for a day, to filter by it.")]


@dataclass(frozen=True)
class Message:
    text: str
    jobs: int
    search_id: int | None


@endpoint("GET failures/", page="dead-letters/")
def list_failures(query: JobQuery, *, limit: Limit = 20, offset: Offset = 0) -> Page[Failure]:
    """What is failing: the matching dead letters, grouped by job type, error and place in the
    code, largest group first. For what is failing now, filter on finished_since=-24h. The filter
    fingerprint=… then selects one group's jobs."""
    return by_offset(monitor.list_failures(query, limit=offset + limit + 1), offset, limit)


@endpoint("GET failures/history/")
def get_failure_history(
    query: JobQuery, *, minutes: Minutes = 60, periods: Periods = 24
) -> Results[FailurePeriod]:
    """The failed attempts of the matching jobs, in each period. A requeue changes none of it."""
    return Results(monitor.get_failure_history(edges(minutes, periods), query))


@endpoint("GET failures/{fingerprint}/")
def get_failure(fingerprint: str) -> Failure:
    """One failure."""
    return found(monitor.get_failure(fingerprint), "failure")


@endpoint("POST failures/{fingerprint}/status/", "resolve_failure")
def set_failure_status(
    user: Any,
    fingerprint: str,
    *,
    status: Literal["resolved", "muted", "open"],
    reason: Reason = "",
) -> Changed:
    """Resolve, mute or reopen a failure."""
    known = get_failure(fingerprint).fingerprint
    return Changed(set_status(known, FailureStatus(status), actor=user, reason=reason))


@endpoint("GET suspects/", page="dead-letters/")
def get_suspects(
    query: JobQuery, *, among: Among = "dead_letters", limit: Limit = 5
) -> Results[Suspect]:
    """The tags that the matching dead letters, or slowest jobs, have more often than comparable
    jobs, strongest evidence first. share is the fraction of them with the tag, and baseline that
    of the comparable ones. It is most telling for one fingerprint."""
    read = monitor.get_slow_suspects if among == "slowest" else monitor.get_suspects
    return Results(read(query, limit=limit))


@endpoint("GET messages/", "view_errors", page="jobs/", audits=True)
def list_messages(
    user: Any, query: JobQuery, *, limit: Limit = 10, selectable: Selectable = False
) -> Results[Message]:
    """The latest error messages of the matching jobs, grouped, largest group first. A part that
    varies freely is written as …. This is noted in the audit log."""
    groups = monitor.get_message_groups(query, limit=limit)
    record_error_view([group.ids.max() for group in groups], query, actor=user)
    ids: list[Any] = [None] * len(groups)
    if selectable:
        ids = searching.keep_groups([group.ids for group in groups], monitor.count_jobs(query))
    return Results([Message(g.text, g.jobs, id) for g, id in zip(groups, ids, strict=True)])


@endpoint("POST searches/", "view_errors")
def start_search(
    user: Any, query: JobQuery, *, text: str, within: list[Part] | None = None
) -> Search:
    """Scan the matching jobs for a text, within all that the user may see unless that is given.
    Advance it until it is done. The filter search_id then selects what it found."""
    parts = searchable_by(user) if within is None else within
    if not {*parts} <= {*PARTS[:2]}:
        require(user, "view_sensitive_data")
    id = searching.start_search(text, query, within=parts, actor=user)
    return searching.advance_search(id, SEARCH_SECONDS)


@endpoint("GET searches/{id}/", "view_errors")
def show_search(id: int) -> Search:
    """How far a search has come."""
    return found(get_search(id), "search")


@endpoint("POST searches/{id}/advance/", "view_errors")
def advance_search(id: int) -> Search:
    """Scan on for some seconds."""
    return searching.advance_search(show_search(id).id, SEARCH_SECONDS)
