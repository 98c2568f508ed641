"""Starting a requeue, cancel or run now: at once for one job, and by preparing it for many."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse

from jobs import monitor, operations
from jobs.core.actions import Action, Seen
from jobs.dashboard import selection
from jobs.dashboard.access import (
    ErrorPage,
    action,
    next_url,
    not_stored,
    read_filter,
    require_permission,
)
from jobs.dashboard.components.bulk_buttons import PAST_TENSE, PERMISSIONS
from jobs.dashboard.links import Link, Redirect, route
from jobs.dashboard.views.bulk_action import action_url
from jobs.operations.actions import act_on_one
from jobs.operations.bulk import prepare_seen
from jobs.operations.values import ActionRefused


@action
def act_on_job(request: HttpRequest, id: int, name: str) -> HttpResponse:
    """``seen`` is the job as the page showed it."""
    chosen = _permitted_action(request, name)
    if monitor.get_job(id) is None:
        raise not_stored("job", id)
    if chosen is Action.ERASE:
        bulk = prepare_seen(chosen, {id: Seen()}, actor=request.user)
        return Redirect(route("bulk", bulk.id))
    selection.remember(request)
    seen = selection.parse_seen(shown) if (shown := request.GET.get("seen")) else Seen()
    result = act_on_one(chosen, id, seen, actor=request.user, reason=request.POST.get("reason", ""))
    if not result.moved:
        text = f"Job #{id} was left as it is. {result.skipped[id]}"
        messages.warning(request, text, fail_silently=True)
    elif result.asked_to_stop:
        messages.success(request, f"Asked job #{id} to stop.", fail_silently=True)
    else:
        messages.success(request, f"{PAST_TENSE[chosen]} job #{id}.", fail_silently=True)
    return Redirect(next_url(request, route("job", id)))


@action
def prepare_matching(request: HttpRequest, name: str) -> HttpResponse:
    chosen, query = _permitted_action(request, name), read_filter(request.GET).query
    if query.is_empty:
        raise ActionRefused("There is no filter, so this would apply to every job. Choose one.")
    bulk = operations.prepare_action(chosen, query, actor=request.user)
    return Redirect(action_url(request, bulk.id))


@action
def prepare_selected(request: HttpRequest, name: str) -> HttpResponse:
    chosen, selected = _permitted_action(request, name), selection.read(request)
    selection.remember(request)
    if not selected:
        messages.warning(request, "Tick some jobs first.", fail_silently=True)
        return Redirect(next_url(request))
    bulk = prepare_seen(chosen, selected, actor=request.user)
    return Redirect(action_url(request, bulk.id))


@action
def keep_selection(request: HttpRequest) -> HttpResponse:
    """Turn to another page of the list without JavaScript."""
    filters = read_filter(request.GET)
    selection.remember(request)
    return Redirect(str(Link.of_list(filters).set(before=request.GET.get("before"))))


@action
def clear_selection(request: HttpRequest) -> HttpResponse:
    selection.forget(request)
    return Redirect(next_url(request))


def _permitted_action(request: HttpRequest, name: str) -> Action:
    if name not in list(Action):
        raise ErrorPage(404, "No such action", f"The actions are {', '.join(Action)}.")
    require_permission(request, PERMISSIONS[Action(name)])
    return Action(name)
