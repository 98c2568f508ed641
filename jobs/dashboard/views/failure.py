"""The page of one failure, and resolving, muting and reopening it."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django_htmx.middleware import HtmxDetails

from jobs import monitor
from jobs.codec.fingerprints import OTHER_ERRORS
from jobs.core.query import JobQuery, checked_fingerprint
from jobs.core.scope import current_scopes
from jobs.core.states import FailureStatus, JobPhase
from jobs.dashboard.access import (
    ErrorPage,
    action,
    bad_filter,
    has_permission,
    next_url,
    page,
    read_filter,
    require_permission,
)
from jobs.dashboard.components.bulk_buttons import buttons_for_dead_letters
from jobs.dashboard.components.evidence import evidence_by_attempt
from jobs.dashboard.components.failure_history import recent_failures
from jobs.dashboard.components.failure_rows import shown_status
from jobs.dashboard.components.filter_bar import PAGE_OPTIONS, filter_bar
from jobs.dashboard.components.hints import exclusion_hints
from jobs.dashboard.components.job_set import JobSet
from jobs.dashboard.components.messages import message_groups, messages_of
from jobs.dashboard.components.page_jobs import triage_scope
from jobs.dashboard.components.pauses import switches
from jobs.dashboard.components.periods import Period, read_period
from jobs.dashboard.components.pills import PillRenderer
from jobs.dashboard.components.rows import job_rows
from jobs.dashboard.components.suspects import suspect_rows
from jobs.dashboard.layout import banners, panel, panels, render
from jobs.dashboard.links import Link, Redirect, route
from jobs.dashboard.views import audit
from jobs.monitor.searches import searchable_by
from jobs.monitor.sensitive import get_permitted_data
from jobs.monitor.triage.failures import Failure, find_latest_attempt
from jobs.monitor.triage.top_tags import get_top_tags
from jobs.operations.audit import record_error_view
from jobs.operations.failures import set_status
from jobs.operations.values import MAX_REASON_LENGTH, ActionRefused

TOP_TAGS = 8
SHOWN_JOBS = 5
SHOWN_NOTES = 20
# More dead letters than this are split by message only on request.
SPLIT_AT_ONCE = 20_000

CHANGES = {
    "resolve": FailureStatus.RESOLVED,
    "mute": FailureStatus.MUTED,
    "reopen": FailureStatus.OPEN,
}
_OFFERED = {
    FailureStatus.OPEN: ("resolve", "mute"),
    FailureStatus.REGRESSED: ("resolve", "mute"),
    FailureStatus.RESOLVED: ("reopen", "mute"),
    FailureStatus.MUTED: ("reopen", "resolve"),
}


@page
def failure_page(request: HttpRequest, fingerprint: str) -> HttpResponse:
    filters = read_filter(request.GET, also=PAGE_OPTIONS["failure"])
    fingerprint, given, period = _checked(fingerprint), filters.query, read_period(request.GET)
    if given.state or given.phase or given.fingerprint not in (None, fingerprint):
        raise bad_filter(["This page shows one failure. Leave out state, phase and fingerprint."])
    scope = triage_scope(filters).where(fingerprint=fingerprint)
    dead = scope.dead_letters()
    here = scope.link.at("failure", fingerprint).set(period=request.GET.get("period"))
    found = panels(
        failure=lambda: _find(fingerprint),
        jobs=lambda: _jobs(request, scope, dead, period),
        suspects=lambda: suspect_rows(dead),
        evidence=lambda: _evidence(request, fingerprint, given),
        notes=lambda: None if current_scopes() else _notes(request, fingerprint),
        banners=banners,
        exclusion_hints=lambda: exclusion_hints(here, scope.query),
    )
    if not (failure := found["failure"]):
        return render(request, "failure", {"section": "dead-letters", "live": True})
    is_refresh, shown = bool(HtmxDetails(request)), {*(found["jobs"] or {}).get("messages", ())}
    if found["evidence"] and found["evidence"].get("is_shown"):
        shown.add(found["evidence"]["job_id"])
    record_error_view(
        shown, given, actor=request.user, is_refresh=is_refresh, fingerprint=fingerprint
    )
    is_quick = found["jobs"] and dead.count <= SPLIT_AT_ONCE
    splits = (
        has_permission(request, "view_errors")
        and not is_refresh
        and (is_quick or "split" in request.GET)
    )
    context = {
        "section": "dead-letters",
        "live": True,
        "status": shown_status(failure),
        "groups": splits and message_groups(request, dead, here),
        "scanned_at": monitor.now(),
        "split_link": here.set(fingerprint=None, split="all"),
        "is_overflow": failure.error_type == OTHER_ERRORS,
        "type_link": Link.to("jobs").set(wire_name=failure.wire_name),
        "changes": _OFFERED.get(failure.status)
        if has_permission(request, "resolve_failure")
        else (),
        "switches": panel(lambda: switches(request, wire_name=failure.wire_name)),
        "max_reason": MAX_REASON_LENGTH,
        "bar": filter_bar(here, "failure"),
        "period": period,
        "periods": period.tabs(here.set(fingerprint=None)),
        **found,
    }
    return render(request, "failure", context)


@action
def change_status(request: HttpRequest, fingerprint: str, name: str) -> HttpResponse:
    if name not in CHANGES:
        raise ErrorPage(404, "No such action", f"The actions are {', '.join(CHANGES)}.")
    require_permission(request, "resolve_failure")
    fingerprint, status = _find(fingerprint).fingerprint, CHANGES[name]
    seen = next((each for each in FailureStatus if each == request.POST.get("seen")), None)
    note = request.POST.get("reason", "").strip()
    unsaved = f" Your note was not saved: “{note}”" if note else ""
    try:
        if set_status(fingerprint, status, actor=request.user, reason=note, seen=seen):
            messages.success(request, f"The failure is now {status}.", fail_silently=True)
        else:
            text = f"The failure was {status} already.{unsaved}"
            messages.warning(request, text, fail_silently=True)
    except ActionRefused as refusal:
        messages.warning(request, f"Nothing was changed. {refusal}{unsaved}", fail_silently=True)
    return Redirect(next_url(request, route("failure", fingerprint)))


def _checked(fingerprint: str) -> str:
    try:
        return checked_fingerprint(fingerprint)
    except ValueError:
        raise _not_found(fingerprint) from None


def _find(fingerprint: str) -> Failure:
    if failure := monitor.get_failure(fingerprint):
        return failure
    raise _not_found(fingerprint)


def _not_found(fingerprint: str) -> ErrorPage:
    return ErrorPage(404, "No such failure", f"None has the fingerprint “{fingerprint[:40]}”.")


def _jobs(request: HttpRequest, scope: JobSet, dead: JobSet, period: Period) -> dict[str, Any]:
    """The jobs that have this failure now, and those that had it in the period."""
    fingerprint = scope.query.fingerprint
    assert fingerprint
    recent = recent_failures(period, scope)
    retrying = scope.by_latest_failure().where(phase=JobPhase.RETRYING)
    # Before anything is dead, and after a requeue, the recent jobs say whom it hit.
    shown, shown_link = (dead.query, dead.link) if dead.count else (recent.query, recent.link)
    tags = get_top_tags(shown, [fingerprint], TOP_TAGS).get(fingerprint, [])
    newest = monitor.list_jobs(shown, limit=SHOWN_JOBS)
    return {
        "recent": recent,
        "chart": recent.chart(height=110),
        "dead_letters": dead.count,
        "dead_link": dead.link,
        "buttons": buttons_for_dead_letters(request, dead),
        "retrying": retrying.count,
        "retrying_link": retrying.link,
        "pills": PillRenderer().render_counted(tags, shown_link),
        "messages": (lines := messages_of(request, newest)),
        "rows": job_rows(newest, shown_link, selectable=False, may_requeue=False, messages=lines),
        "shown": dead.count or recent.history.jobs,
        "shown_link": shown_link,
    }


def _evidence(request: HttpRequest, fingerprint: str, query: JobQuery) -> dict[str, Any]:
    if not (latest := find_latest_attempt(fingerprint, query)):
        return {"job_id": None}
    job_id, number = latest
    found: dict[str, Any] = {"job_id": job_id, "number": number}
    if data := get_permitted_data(job_id, searchable_by(request.user)[:2]):
        shown = evidence_by_attempt(data).get(number)
        found |= {"is_shown": True, "shown": shown, "unreadable": data.unreadable}
    return found


def _notes(request: HttpRequest, fingerprint: str) -> dict[str, Any]:
    """Who changed the status and why. Without ``view_audit``, only the user's own changes."""
    sees_all = has_permission(request, "view_audit")
    actor = None if sees_all else str(request.user.get_username())
    entries = monitor.list_audit(fingerprint=fingerprint, actor=actor, limit=SHOWN_NOTES + 1)
    return {
        "rows": audit.audit_rows(entries[:SHOWN_NOTES]),
        "has_more": len(entries) > SHOWN_NOTES,
        "sees_all": sees_all,
    }
