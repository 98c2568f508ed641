"""Searching errors, logs and arguments. The text is only ever posted, so no URL holds it."""

from django.http import HttpRequest, HttpResponse, QueryDict
from django.views.decorators.debug import sensitive_post_parameters
from django_htmx.http import HttpResponseClientRedirect
from django_htmx.middleware import HtmxDetails

from jobs.dashboard.access import ErrorPage, action, next_url, page, read_filter, require_permission
from jobs.dashboard.layout import render
from jobs.dashboard.links import Link, Redirect, route
from jobs.monitor.searches import Search, get_search, searchable_by
from jobs.operations import searching

WORK_SECONDS = 1


@sensitive_post_parameters("text")
@action
def start(request: HttpRequest) -> HttpResponse:
    require_permission(request, "view_errors")
    query, allowed = read_filter(request.GET).query, searchable_by(request.user)
    if not set(within := request.POST.getlist("within") or allowed) <= set(allowed):
        require_permission(request, "view_sensitive_data")
    text = request.POST.get("text", "")
    return _advance(request, searching.start_search(text, query, within=within, actor=request.user))


@page
def progress(request: HttpRequest, id: int) -> HttpResponse:
    search = _find(id)
    return Redirect(_result_url(request, id)) if search.is_done else _progress(request, search)


@action
def advance(request: HttpRequest, id: int) -> HttpResponse:
    return _advance(request, _find(id).id)


@action
def stop(request: HttpRequest, id: int) -> HttpResponse:
    searching.stop_search(id)
    return Redirect(next_url(request))


def _advance(request: HttpRequest, id: int) -> HttpResponse:
    search, htmx = searching.advance_search(id, WORK_SECONDS), HtmxDetails(request)
    if search.is_done:
        return (HttpResponseClientRedirect if htmx else Redirect)(_result_url(request, id))
    if htmx:
        return _progress(request, search)
    return Redirect(str(Link(route("search", id)).set(next=next_url(request))))


def _progress(request: HttpRequest, search: Search) -> HttpResponse:
    return render(
        request, "search", {"section": "jobs", "search": search, "back": next_url(request)}
    )


def _result_url(request: HttpRequest, id: int) -> str:
    """The page that the search came from, with its result as one more filter."""
    path, _, filters = next_url(request).partition("?")
    pairs = tuple(
        (name, str(each)) for name, values in QueryDict(filters).lists() for each in values
    )
    return str(Link(path, pairs).set(search_id=id, before=None, page=None))


def _find(id: int) -> Search:
    if search := get_search(id):
        return search
    raise ErrorPage(404, "No such search", "It was stopped, or is more than a day old.")
