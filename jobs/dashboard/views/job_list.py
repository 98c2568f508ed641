"""The list of jobs. Its counts and histogram load afterwards, so rows never wait for them."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django_htmx.middleware import HtmxDetails

from jobs import monitor
from jobs.core.states import JobState
from jobs.dashboard import selection
from jobs.dashboard.access import has_permission, page, read_filter
from jobs.dashboard.components.bulk_buttons import buttons_for_matching, buttons_for_selected
from jobs.dashboard.components.filter_bar import filter_bar
from jobs.dashboard.components.hints import exclusion_hints, hints
from jobs.dashboard.components.job_set import JobSet
from jobs.dashboard.components.messages import messages_of
from jobs.dashboard.components.rows import job_rows
from jobs.dashboard.layout import banners, panel, panels, render
from jobs.dashboard.links import Link, route
from jobs.filters.cursors import ListOrder
from jobs.filters.paging import list_page
from jobs.operations.audit import record_error_view

PAGE_SIZE = 50

# What each order has on its first page, and on the next.
_ORDERS = {
    ListOrder.NEWEST: ("Newest", "Older"),
    ListOrder.SLOWEST: ("Slowest", "Quicker"),
    ListOrder.LONGEST_WAIT: ("Longest wait", "Shorter"),
}


@page
def job_list(request: HttpRequest) -> HttpResponse:
    filters = read_filter(request.GET)
    link, query, before = Link.of_list(filters), filters.query, filters.before
    selected_buttons = buttons_for_selected(request)
    may_requeue = has_permission(request, "requeue_job")

    def load_page() -> tuple[Any, ...]:
        jobs, older = list_page(filters, PAGE_SIZE)
        messages, selectable = messages_of(request, jobs), bool(selected_buttons)
        rows = job_rows(
            jobs, link, selectable=selectable, may_requeue=may_requeue, messages=messages
        )
        return jobs, rows, older, messages

    loaded = panels(
        page=load_page,
        parent=lambda: query.parent_id and monitor.get_job(query.parent_id),
        banners=banners,
        exclusion_hints=lambda: exclusion_hints(link, query),
    )
    jobs, rows, older, messages = loaded["page"] or ([], [], None, {})
    record_error_view(messages, query, actor=request.user, is_refresh=bool(HtmxDetails(request)))
    remembered = selection.remembered(request, link, jobs)
    for job, row in zip(jobs, rows, strict=True):
        row["tick"] = remembered.on_page.get(job.id)
    keep = link.at("keep-selection")
    context: dict[str, Any] = {
        "section": "jobs",
        "live": True,
        "link": link,
        "bar": filter_bar(link, "jobs"),
        "timed_out": loaded["page"] is None,
        "rows": rows,
        "is_filtered": not query.is_empty,
        "order": filters.order,
        "orders": [(order, words[0], link.in_order(order)) for order, words in _ORDERS.items()],
        "first_page": _ORDERS[filters.order][0],
        "next_page": _ORDERS[filters.order][1],
        "parent": loaded["parent"],
        "failure_link": query.fingerprint and route("failure", query.fingerprint),
        "timings_link": link.at("timings").set(
            first=None, measure="wait" if filters.order is ListOrder.LONGEST_WAIT else None
        ),
        "paged": before is not None,
        "older": older and link.set(before=older),
        "remembered": remembered,
        "keep_selection": selected_buttons and {"newest": keep, "older": keep.set(before=older)},
        "counts_link": link.at("counts"),
        "facets_link": link.at("facets"),
        "histogram_link": link.at("histogram"),
        "export_link": link.at("export").set(first=None),
        "triage_link": link.at("dead-letters").set(state=None, first=None),
        "shows_dead_letters": query.state is JobState.DEAD_LETTERED,
        "matching_buttons": buttons_for_matching(request, JobSet.of(filters)) if jobs else [],
        "selected_buttons": selected_buttons,
        "banners": loaded["banners"],
        "exclusion_hints": loaded["exclusion_hints"],
    }
    if loaded["page"] and not jobs and before is None:
        context["hints"] = panel(lambda: hints(link, query))
    return render(request, "job_list", context)
