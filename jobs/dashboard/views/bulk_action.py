"""The page of a bulk action: its confirmation, then its progress, then its result."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html
from django_htmx.http import HttpResponseClientRedirect
from django_htmx.middleware import HtmxDetails

from jobs import operations
from jobs.core.actions import NEEDS_CONSENT, Action
from jobs.core.durations import parse_duration
from jobs.core.wording import is_count
from jobs.dashboard import formatting, selection
from jobs.dashboard.access import (
    ErrorPage,
    action_from,
    bad_filter,
    has_permission,
    next_url,
    page,
    read_filter,
    require_permission,
)
from jobs.dashboard.components import action_counts
from jobs.dashboard.components.bulk_buttons import PAST_TENSE, PERMISSIONS, verb
from jobs.dashboard.components.filter_bar import chips
from jobs.dashboard.components.rows import job_rows
from jobs.dashboard.layout import panel, render
from jobs.dashboard.links import Link, Redirect, route
from jobs.dashboard.views import job_list
from jobs.monitor.audit import get_bulk_entry
from jobs.monitor.searches import get_search
from jobs.monitor.selected import list_selected
from jobs.operations.bulk import confirm as confirm_once
from jobs.operations.values import (
    MAX_REASON_LENGTH,
    ActionRefused,
    BulkAction,
    BulkStatus,
    actor_name,
)

WORK_SECONDS = 1


def action_url(request: HttpRequest, id: int) -> str:
    """The action's page, with the way back to where the operator came from."""
    return str(Link(route("bulk", id)).set(next=next_url(request)))


@page
def bulk_action(request: HttpRequest, id: int) -> HttpResponse:
    bulk = _get_action_or_404(id)
    if bulk.status is not BulkStatus.PREPARED:
        return _result(request, bulk)
    require_permission(request, PERMISSIONS[bulk.action])
    _check_search(bulk)
    return _confirmation(request, bulk)


@page
def selected_jobs(request: HttpRequest, id: int) -> HttpResponse:
    """What a count of the confirmation counts. ``state`` is a job's state when it was chosen."""
    bulk, filters = _get_action_or_404(id), read_filter(request.GET, also=["next"])
    if bulk.status is not BulkStatus.PREPARED:
        return Redirect(action_url(request, id))
    require_permission(request, PERMISSIONS[bulk.action])
    _check_search(bulk)
    if request.GET.keys() - {"state", "wire_name", "before", "next"}:
        raise bad_filter(["This list takes only state, wire_name and before."])
    state, name, before = filters.query.state, filters.query.wire_name, filters.before_id
    size, shown = job_list.PAGE_SIZE, Link(request.path).set(state=state, wire_name=name)
    found = panel(
        lambda: list_selected(id, state=state, wire_name=name, limit=size + 1, before=before)
    )
    jobs, link = (found or [])[:size], shown.set(next=next_url(request))
    context = {
        "section": "jobs",
        "verb": verb(bulk.action),
        "chips": chips(shown),
        "link": link,
        "timed_out": found is None,
        "rows": job_rows(jobs, Link.to("jobs"), selectable=False, may_requeue=False),
        "paged": before is not None,
        "older": link.set(before=jobs[-1].id) if found and len(found) > size else None,
        "confirmation": action_url(request, id),
    }
    return render(request, "selected_jobs", context)


@action_from(action_url)
def confirm(request: HttpRequest, id: int) -> HttpResponse:
    if not (bulk := operations.get_action(id)):
        reason = request.POST.get("reason", "").strip()[:MAX_REASON_LENGTH]
        text = "Nothing was changed: a confirmation lasts an hour. Start the action again."
        text += f" Your reason was “{reason}”." if reason else ""
        messages.warning(request, text, extra_tags="expired", fail_silently=True)
        return Redirect(next_url(request))
    require_permission(request, PERMISSIONS[bulk.action])
    _check_search(bulk)
    try:
        if bulk.action is Action.ERASE and not is_count(request.POST.get("count", ""), bulk.total):
            raise ActionRefused(f"To erase them, type their number: {bulk.total:,}.")
        bulk, is_first = confirm_once(
            id,
            actor=request.user,
            reason=request.POST.get("reason", ""),
            spread=_parse_spread(request.POST.get("spread", "")),
            leave_out={*NEEDS_CONSENT[bulk.action]} - {*request.POST.getlist("include")},
        )
    except ActionRefused as refusal:
        if (bulk := _get_action_or_404(id)).status is BulkStatus.PREPARED:
            return _confirmation(request, bulk, refusal)
        is_first = False
    if bulk.query is None:
        selection.forget(request)
    if is_first:
        return _advance(request, id)
    who = "You" if _is_own(request, bulk) else _shown_actor(request, bulk) or "Someone else"
    text = f"{who} had already confirmed this action, so this confirmation changed nothing."
    messages.warning(request, text, fail_silently=True)
    return Redirect(action_url(request, id))


@action_from(action_url)
def advance(request: HttpRequest, id: int) -> HttpResponse:
    """Run batches from the progress page, so that the action finishes even without a worker."""
    require_permission(request, PERMISSIONS[_get_action_or_404(id).action])
    return _advance(request, id)


def _advance(request: HttpRequest, id: int) -> HttpResponse:
    bulk, htmx = operations.advance_action(id, WORK_SECONDS), HtmxDetails(request)
    if htmx and bulk.status is BulkStatus.RUNNING:
        return _result(request, bulk)
    url = action_url(request, id)
    # Anyone else was only watching, and must not be told that they did it.
    if bulk.status is BulkStatus.DONE and _is_own(request, bulk):
        text = format_html('{} <a href="{}">See the result</a>', _summary(bulk), url)
        level = messages.WARNING if bulk.skipped else messages.SUCCESS
        messages.add_message(request, level, text, fail_silently=True)
        url = next_url(request)
    return (HttpResponseClientRedirect if htmx else Redirect)(url)


def _confirmation(
    request: HttpRequest, bulk: BulkAction, refusal: ActionRefused | None = None
) -> HttpResponse:
    link = Link(route("selected-jobs", bulk.id)).set(next=next_url(request))
    groups = action_counts.selected_groups(bulk, link, request.POST.getlist("include"))
    context = {
        "groups": groups,
        "count": sum(group.jobs for group in groups if group.is_included),
        "refusal": refusal,
        "typed": request.POST,
        "max_reason": MAX_REASON_LENGTH,
    }
    response = render(request, "bulk_confirmation", _context(request, bulk) | context)
    response.status_code = 400 if refusal else 200
    return response


def _result(request: HttpRequest, bulk: BulkAction) -> HttpResponse:
    entry = get_bulk_entry(bulk.id)
    advancing = bulk.status is BulkStatus.RUNNING and has_permission(
        request, PERMISSIONS[bulk.action]
    )
    context = {
        "live": not advancing,
        "advancing": advancing,
        "processed": bulk.moved + bulk.skipped,
        "summary": _moved(bulk),
        "actor": _shown_actor(request, bulk),
        "confirmed_at": entry and entry.at,
    }
    # Counting after every batch would slow the action down.
    if entry and bulk.moved and not advancing and bulk.action is not Action.ERASE:
        context["outcomes"] = panel(lambda: action_counts.outcomes(bulk, entry.id))
    return render(request, "bulk_action", _context(request, bulk) | context)


def _context(request: HttpRequest, bulk: BulkAction) -> dict[str, Any]:
    return {
        "section": "jobs",
        "bulk": bulk,
        "shown_bulk": bulk.id,
        "verb": verb(bulk.action),
        "chips": chips(Link.of_query("jobs", bulk.query)) if bulk.query else [],
        "back": next_url(request),
    }


def _check_search(bulk: BulkAction) -> None:
    """Its jobs would tell what the search found."""
    if bulk.query and bulk.query.search_id is not None:
        get_search(bulk.query.search_id)


def _is_own(request: HttpRequest, bulk: BulkAction) -> bool:
    return bulk.actor == actor_name(request.user)


def _shown_actor(request: HttpRequest, bulk: BulkAction) -> str | None:
    """Who confirmed an action, and why, belongs to the audit log."""
    return bulk.actor if _is_own(request, bulk) or has_permission(request, "view_audit") else None


def _get_action_or_404(id: int) -> BulkAction:
    if bulk := operations.get_action(id):
        return bulk
    raise ErrorPage(404, "No such action", "It was not confirmed within an hour. Start it again.")


def _parse_spread(text: str) -> timedelta:
    """A bare number is minutes, as the form says."""
    for form in (text.strip() or "0", f"{text} min"):
        with suppress(ValueError):
            return parse_duration(form)
    raise ActionRefused(f"“{text[:60]}” is not a length of time. Write 30s, 10min or 1.5h.")


def _moved(bulk: BulkAction) -> str:
    if bulk.action is Action.ERASE:
        text = f"Erased {formatting.count_with_noun(bulk.moved, 'job')}."
        if running := bulk.asked_to_stop:
            text += f" Those that were running ({running:,}) are blank, and go once they stop."
        return text
    ended = bulk.moved - bulk.asked_to_stop
    sentences = []
    if ended or not bulk.asked_to_stop:
        sentences.append(f"{PAST_TENSE[bulk.action]} {formatting.count_with_noun(ended, 'job')}.")
    if bulk.asked_to_stop:
        sentences.append(f"Asked {bulk.asked_to_stop:,} to stop.")
    return " ".join(sentences)


def _summary(bulk: BulkAction) -> str:
    return _moved(bulk) + _reasons("Skipped", bulk.problems) + _reasons("Left out", bulk.left_out)


def _reasons(heading: str, problems: Mapping[str, int]) -> str:
    return "".join(f" {heading} {count:,}: {text}" for text, count in problems.items())
