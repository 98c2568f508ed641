"""Saved views: the list with their counts, and saving, renaming and deleting one."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse

from jobs import monitor, operations
from jobs.alerts.reads import ViewSnapshot
from jobs.conf import MAX_NAME_LENGTH
from jobs.dashboard.access import ErrorPage, action, form_page, next_url, page, require_permission
from jobs.dashboard.components.filter_bar import Chip, chips
from jobs.dashboard.components.paging import Paging, page_offset
from jobs.dashboard.components.view_counts import summarise
from jobs.dashboard.layout import panels, render
from jobs.dashboard.links import Link, Redirect, route
from jobs.dashboard.views.filter_form import submitted_filter
from jobs.filters.saved import PAGE_OPTIONS, pairs_of, parse_saved
from jobs.operations.values import ActionRefused

PAGE_SIZE = 25


@page
def list_views(request: HttpRequest) -> HttpResponse:
    views, offset = monitor.list_views(), page_offset(request, PAGE_SIZE)
    rows = [_row(view) for view in views[offset : offset + PAGE_SIZE]]
    counted = {str(row["view"].id): row for row in rows if "count" in row}
    for id, counts in panels(**{id: row["count"] for id, row in counted.items()}).items():
        counted[id]["counts"] = counts
    context = {
        "section": "views",
        "live": True,
        "rows": rows,
        "paging": Paging(Link.to("views"), offset, PAGE_SIZE, len(views)),
        "max_name": MAX_NAME_LENGTH,
    }
    return render(request, "views", context)


def _row(view: ViewSnapshot) -> dict[str, Any]:
    row: dict[str, Any] = {
        "view": view,
        "rename_link": Link.to("rename-view").set(name=view.name),
        "delete_link": Link.to("delete-view").set(name=view.name),
    }
    try:
        filters = parse_saved(view.filter, also=PAGE_OPTIONS[view.page])
        arguments = [filters.query.fingerprint] if view.page == "failure" else []
        url = Link(route(view.page, *arguments), tuple(pairs_of(filters)))
        summary = summarise(view.page, filters, url)
    except (KeyError, ValueError, ErrorPage):
        # As when a later release has saved it.
        return row
    options = [Chip("field", *option, url) for option in summary.options]
    filtered = chips(Link.of_filter("jobs", filters))
    return row | {"url": url, "chips": [*filtered, *options], "count": summary.count}


@form_page
def new_view(request: HttpRequest) -> HttpResponse:
    require_permission(request, "manage_alerts")
    (page_name, link, _), name, problem = (
        submitted_filter(request),
        request.POST.get("name", ""),
        "",
    )
    if request.method == "POST":
        try:
            operations.save_view(
                name,
                link.query_string,
                page=page_name,
                actor=request.user,
                replace="replace" in request.POST,
            )
        except ActionRefused as refusal:
            problem = str(refusal)
        else:
            messages.success(request, f"Saved the view “{name.strip()}”.", fail_silently=True)
            return Redirect(route("views"))
    context = {
        "section": "views",
        "page_name": page_name,
        "link": link,
        "chips": chips(link, page_name),
        "name": name,
        "max_name": MAX_NAME_LENGTH,
        "problem": problem,
        "is_taken": any(view.name == name.strip() for view in monitor.list_views()),
    }
    response = render(request, "new_view", context)
    response.status_code = 400 if problem else 200
    return response


@action
def rename_view(request: HttpRequest) -> HttpResponse:
    require_permission(request, "manage_alerts")
    name, new_name = request.GET.get("name", ""), request.POST.get("new_name", "")
    try:
        if operations.rename_view(name, new_name, actor=request.user):
            messages.success(
                request, f"Renamed “{name}” to “{new_name.strip()}”.", fail_silently=True
            )
    except ActionRefused as refusal:
        text = f"Nothing was renamed to “{new_name[:MAX_NAME_LENGTH]}”. {refusal}"
        messages.warning(request, text, fail_silently=True)
    return Redirect(next_url(request, route("views")))


@action
def delete_view(request: HttpRequest) -> HttpResponse:
    require_permission(request, "manage_alerts")
    if operations.delete_view(name := request.GET.get("name", ""), actor=request.user):
        messages.success(request, f"Deleted the view “{name}”.", fail_silently=True)
    else:
        messages.warning(request, f"No view is named “{name}” any more.", fail_silently=True)
    return Redirect(next_url(request, route("views")))
