"""Requeue, cancel and run now: at once for one job, and through a confirmation for many."""

from collections.abc import Mapping
from datetime import timedelta

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django_htmx.http import HttpResponseClientRedirect
from django_htmx.middleware import HtmxDetails

from jobs import monitor, operations
from jobs.dashboard import formatting
from jobs.dashboard.access import ErrorPage, action, next_url, page, read_filter, require_permission
from jobs.dashboard.components.bulk_buttons import PERMISSIONS, verb
from jobs.dashboard.components.filter_bar import chips
from jobs.dashboard.layout import render
from jobs.dashboard.links import Link, route
from jobs.dashboard.views.job_detail import no_such_job
from jobs.filters.filterset import job_id
from jobs.lifecycle import Action
from jobs.operations.values import MAX_REASON_LENGTH, ActionRefused, BulkAction, BulkStatus
from jobs.query import JobState

SPREADS = {
    "0": "All at once",
    "1": "1 minute",
    "5": "5 minutes",
    "15": "15 minutes",
    "60": "1 hour",
}
WORK_SECONDS = 1

_PAST_TENSE = {
    Action.REQUEUE: "Requeued",
    Action.CANCEL: "Cancelled",
    Action.RUN_NOW: "Brought forward",
}


@action
def act_on_job(request: HttpRequest, id: int, name: str) -> HttpResponse:
    """``attempt`` is the attempt number that the page showed, so a second click does nothing."""
    chosen = _permitted_action(request, name)
    if (job := monitor.get_job(id)) is None:
        raise no_such_job(id)
    seen = request.GET.get("attempt") or request.POST.get("attempt")
    attempts = {id: _number(seen)} if seen else None
    result = getattr(operations, chosen)([id], actor=request.user, attempts=attempts)
    if not result.moved:
        text = f"Job #{id} was left as it is. {' '.join(result.problems)}"
        messages.warning(request, text, fail_silently=True)
    elif job.state is JobState.RUNNING:
        messages.success(request, f"Asked job #{id} to stop.", fail_silently=True)
    else:
        messages.success(request, f"{_PAST_TENSE[chosen]} job #{id}.", fail_silently=True)
    return HttpResponseRedirect(next_url(request, route("job", id)))


@action
def prepare_matching(request: HttpRequest, name: str) -> HttpResponse:
    chosen, query = _permitted_action(request, name), read_filter(request.GET).query
    if query.is_empty:
        raise ActionRefused("There is no filter, so this would apply to every job. Choose one.")
    return _redirect_to_action(
        request, operations.prepare_action(chosen, query, actor=request.user)
    )


@action
def prepare_selected(request: HttpRequest, name: str) -> HttpResponse:
    """Each ``job`` is an id and the attempt number that the page showed, as in ``88213:5``."""
    chosen = _permitted_action(request, name)
    selected = [value.partition(":") for value in request.POST.getlist("job")]
    attempts = {_number(id): _number(seen) for id, _, seen in selected}
    if not attempts:
        messages.warning(request, "Tick some jobs first.", fail_silently=True)
        return HttpResponseRedirect(next_url(request))
    bulk = operations.prepare_action(chosen, list(attempts), actor=request.user, attempts=attempts)
    return _redirect_to_action(request, bulk)


@page
def bulk_action(request: HttpRequest, id: int) -> HttpResponse:
    """The confirmation, then the progress, then the result."""
    bulk = _get_action_or_404(id)
    if bulk.status is BulkStatus.PREPARED:
        require_permission(request, PERMISSIONS[bulk.action])
    return _show(request, bulk)


@action
def confirm(request: HttpRequest, id: int) -> HttpResponse:
    require_permission(request, PERMISSIONS[_get_action_or_404(id).action])
    minutes = request.POST.get("spread", "0")
    if minutes not in SPREADS:
        raise ActionRefused(f"spread is a number of minutes, one of {', '.join(SPREADS)}.")
    reason, spread = request.POST.get("reason", "").strip(), timedelta(minutes=int(minutes))
    operations.confirm_action(id, actor=request.user, reason=reason, spread=spread)
    return _advance_and_respond(request, id)


@action
def advance(request: HttpRequest, id: int) -> HttpResponse:
    """Run batches from the progress page, so that the action finishes even without a worker."""
    require_permission(request, PERMISSIONS[_get_action_or_404(id).action])
    return _advance_and_respond(request, id)


def _advance_and_respond(request: HttpRequest, id: int) -> HttpResponse:
    bulk, htmx = operations.advance_action(id, WORK_SECONDS), HtmxDetails(request)
    if bulk.status is not BulkStatus.DONE:
        return _show(request, bulk) if htmx else _redirect_to_action(request, bulk)
    text = f"{_PAST_TENSE[bulk.action]} {formatting.count_with_noun(bulk.moved, 'job')}."
    if bulk.skipped:
        text += f" Skipped {bulk.skipped:,}: {_reasons(bulk.problems)}"
    level = messages.WARNING if bulk.skipped else messages.SUCCESS
    messages.add_message(request, level, text, fail_silently=True)
    return (HttpResponseClientRedirect if htmx else HttpResponseRedirect)(next_url(request))


def _show(request: HttpRequest, bulk: BulkAction) -> HttpResponse:
    link = None if bulk.query is None else Link.of_query("jobs", bulk.query)
    context = {
        "section": "jobs",
        "bulk": bulk,
        "shown_bulk": bulk.id,
        "verb": verb(bulk.action),
        "chips": chips(link) if link else [],
        "processed": bulk.moved + bulk.skipped,
        "may_advance": request.user.has_perm(f"backwave.{PERMISSIONS[bulk.action]}"),
        "spreads": SPREADS,
        "max_reason": MAX_REASON_LENGTH,
        "back": next_url(request),
    }
    return render(request, "bulk_action", context)


def _redirect_to_action(request: HttpRequest, bulk: BulkAction) -> HttpResponse:
    return HttpResponseRedirect(str(Link(route("bulk", bulk.id)).set(next=next_url(request))))


def _permitted_action(request: HttpRequest, name: str) -> Action:
    if name not in list(Action):
        raise ErrorPage(404, "No such action", f"The actions are {', '.join(Action)}.")
    require_permission(request, PERMISSIONS[Action(name)])
    return Action(name)


def _get_action_or_404(id: int) -> BulkAction:
    if bulk := operations.get_action(id):
        return bulk
    raise ErrorPage(404, "No such action", "It was not confirmed within an hour. Start it again.")


def _number(text: str) -> int:
    try:
        return job_id(text)
    except ValueError:
        raise ActionRefused(f"“{text[:60]}” is not a job's id or an attempt's number.") from None


def _reasons(problems: Mapping[str, int]) -> str:
    return " ".join(f"{text} ({count:,})" for text, count in problems.items())
