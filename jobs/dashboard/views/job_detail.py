"""The page of one job: its fields, tags, attempts, relatives, sensitive data and audit entries."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django_htmx.middleware import HtmxDetails

from jobs import monitor, operations
from jobs.core.actions import state_refusal
from jobs.core.lifecycle import EXPIRED
from jobs.core.query import JobQuery
from jobs.core.states import FINISHED_STATES, Engine, JobState
from jobs.dashboard.access import has_permission, not_stored, page
from jobs.dashboard.components import json_text, markup
from jobs.dashboard.components.action_counts import Count
from jobs.dashboard.components.batch_rows import state_counts
from jobs.dashboard.components.bulk_buttons import PERMISSIONS, ActionButton, verb
from jobs.dashboard.components.evidence import Evidence, evidence_by_attempt
from jobs.dashboard.components.pauses import switches
from jobs.dashboard.components.pills import FilterPills
from jobs.dashboard.components.rows import status_of
from jobs.dashboard.components.waiting import waiting_for
from jobs.dashboard.layout import panel, render
from jobs.dashboard.links import Link, route
from jobs.dashboard.selection import format_seen
from jobs.dashboard.views import audit
from jobs.monitor.listing import count_descendants, is_isolated_next
from jobs.monitor.searches import searchable_by
from jobs.monitor.sensitive import get_permitted_data
from jobs.monitor.stalls import find_stalls
from jobs.monitor.values import AttemptSnapshot, JobSnapshot, SensitiveData
from jobs.operations.audit import record_view
from jobs.operations.editing import edit_refusal
from jobs.operations.values import MAX_REASON_LENGTH

SHOWN_ATTEMPTS = 100
COUNTED_DESCENDANTS = 1000
# Each may be 64 KB, and the page refreshes itself. The others are a link away.
SHOWN_LOGS = 5

# Failures that need explaining to a reader who cannot see the message.
EXPLANATIONS = {
    "UnknownJobType": "No job type has this wire name in the worker's code.",
    "ArgumentMismatch": "The job's arguments do not fit its handler in the worker's code.",
    "UndecryptableData": "The worker could not decrypt the payload.",
}


@dataclass(frozen=True, slots=True)
class AttemptRow:
    attempt: AttemptSnapshot
    waited: timedelta
    ran: timedelta
    explanation: str | None
    evidence: Evidence | None
    is_expanded: bool
    has_hidden_log: bool
    edited_after: int | None
    """If an edit has replaced its arguments: the last attempt that ran with them."""
    earlier_payload: str
    """Those arguments, on that last attempt."""


@page
def job_detail(request: HttpRequest, id: int) -> HttpResponse:
    context = panel(lambda: _load(request, id)) or {}
    if data := context.pop("data", None):
        parts, is_refresh = searchable_by(request.user), bool(HtmxDetails(request))
        record_view(id, data, parts, actor=request.user, is_refresh=is_refresh)
    if (job := context.get("job")) and job.run_ms is not None:
        # Apart, so that the job still shows if this takes too long.
        context["among_its_type"] = panel(lambda: _among_its_type(job))
    return render(request, "job_detail", {"section": "jobs", "id": id, "live": True, **context})


def _load(request: HttpRequest, id: int) -> dict[str, Any]:
    job = monitor.get_job(id)
    if job is None:
        raise not_stored("job", id)
    data = get_permitted_data(id, searchable_by(request.user))
    sensitive = data if has_permission(request, "view_sensitive_data") else None
    attempts, jobs = monitor.list_attempts(id), Link.to("jobs")
    buttons, unavailable = _action_buttons(request, job)
    return {
        "job": job,
        "data": data,
        "unreadable": data and data.unreadable,
        "status": status_of(job, timezone.now(), find_stalls([job])),
        "waiting": waiting_for(job) if job.state is JobState.SCHEDULED else None,
        "has_expired": job.state is JobState.CANCELLED and job.error_type == EXPIRED,
        "switches": switches(request, wire_name=job.wire_name, fair_key=job.fair_key),
        "unfinished": job.state not in FINISHED_STATES,
        "type_link": jobs.set(wire_name=job.wire_name),
        "queue_link": jobs.set(queue=job.queue),
        "priority_link": jobs.set(priority=job.priority),
        "fair_key_link": jobs.set(fair_key=job.fair_key),
        "release_link": jobs.set(release=job.release),
        "error_link": jobs.set(error_type=job.error_type),
        "external_ids": monitor.list_external_ids(id) if job.engine != Engine.BACKWAVE else [],
        "pills": FilterPills(jobs).render(job.tags),
        "is_isolated_next": is_isolated_next(job),
        "progress": job.progress and markup.progress(*job.progress),
        "parent": job.parent_id and monitor.get_job(job.parent_id),
        "descendants": _descendants(id),
        "batch": job.batch_id and monitor.get_batch(job.batch_id),
        "attempt_rows": _attempt_rows(attempts, data, request.GET.get("log")),
        # Old snoozes are not kept, so there may be more than there are rows.
        "earlier": max(job.attempts - SHOWN_ATTEMPTS, 0) if len(attempts) >= SHOWN_ATTEMPTS else 0,
        "sensitive": sensitive
        and {
            "payload": json_text.pretty(_arguments(sensitive.payload)),
            "output": json_text.pretty(sensitive.output),
            "edited_after": max(sensitive.earlier_payloads, default=None),
        },
        "buttons": buttons,
        "is_editable": sensitive and has_permission(request, "edit_job") and not edit_refusal(job),
        "seen": format_seen(job),
        "max_reason": MAX_REASON_LENGTH,
        "unavailable": unavailable,
        "entries": audit.audit_rows(monitor.list_audit(job_id=id, limit=10))
        if has_permission(request, "view_audit")
        else [],
    }


def _among_its_type(job: JobSnapshot) -> dict[str, Any]:
    query = JobQuery(wire_name=job.wire_name)
    as_slow = replace(query, min_run_ms=job.run_ms)
    return {
        "timings": monitor.get_timings(query),
        "timings_link": Link.of_query("timings", query),
        "as_slow": monitor.count_jobs(as_slow),
        "as_slow_link": Link.of_query("jobs", as_slow).slowest_first(),
    }


def _descendants(id: int) -> dict[str, Any] | None:
    # Most jobs have none, which one look at the table's index shows.
    if not monitor.list_jobs(JobQuery(parent_id=id), limit=1):
        return None
    counts, has_more = count_descendants(id, COUNTED_DESCENDANTS)
    children, total = monitor.count_jobs(JobQuery(parent_id=id)), sum(counts.values())
    jobs, is_flat = Link.to("jobs"), children == total and not has_more
    link = jobs.set(parent_id=id) if is_flat else jobs.set(ancestor_id=id)
    return {
        "children": None if is_flat else Count("jobs", children, jobs.set(parent_id=id)),
        "every": Count("jobs", total, link),
        "has_more": has_more,
        "states": state_counts(counts, link),
    }


def _action_buttons(
    request: HttpRequest, job: JobSnapshot
) -> tuple[list[ActionButton], list[tuple[str, str]]]:
    """The actions that suit the job's state, and why its engine rules out any of them."""
    buttons, unavailable = [], []
    for action, permission in PERMISSIONS.items():
        if not has_permission(request, permission) or state_refusal(action, job, timezone.now()):
            continue
        if reason := operations.refusal(action, job):
            unavailable.append((verb(action), reason))
        else:
            link = Link(route("job-action", job.id, action)).set(seen=format_seen(job))
            buttons.append(ActionButton(action, verb(action), link))
    return buttons, unavailable


def _attempt_rows(
    attempts: list[AttemptSnapshot], sensitive: SensitiveData | None, wanted_log: str | None
) -> list[AttemptRow]:
    evidence = evidence_by_attempt(sensitive) if sensitive else {}
    with_log = [number for number, each in evidence.items() if each.log]
    hidden = {number for number in with_log[:-SHOWN_LOGS] if str(number) != wanted_log}
    evidence |= {number: replace(evidence[number], log="") for number in hidden}
    earlier = sensitive.earlier_payloads if sensitive else {}
    ended = {attempt.number: attempt.finished_at for attempt in attempts}

    def waiting_since(attempt: AttemptSnapshot) -> datetime:
        """A lost or released attempt leaves the due time as it was, yet was no wait."""
        return max(attempt.due_at, ended.get(attempt.number - 1) or attempt.due_at)

    return [
        AttemptRow(
            attempt=attempt,
            waited=attempt.started_at - waiting_since(attempt),
            ran=(attempt.finished_at or timezone.now()) - attempt.started_at,
            explanation=EXPLANATIONS.get((attempt.error_type or "").removeprefix("jobs.")),
            evidence=evidence.get(attempt.number),
            is_expanded=attempt is attempts[-1] or str(attempt.number) == wanted_log,
            has_hidden_log=attempt.number in hidden,
            edited_after=min((last for last in earlier if last >= attempt.number), default=None),
            earlier_payload=json_text.pretty(_arguments(earlier.get(attempt.number))),
        )
        for attempt in reversed(attempts[-SHOWN_ATTEMPTS:])
    ]


def _arguments(payload: Any) -> Any:
    """Most jobs have only keyword arguments, which read better without their wrapper."""
    match payload:
        case {"args": [], "kwargs": kwargs}:
            return kwargs
        case {"args": args, "kwargs": kwargs}:
            return {"args": args, "kwargs": kwargs}
    return payload
