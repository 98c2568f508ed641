"""The Alerts page, the page of one alert, and their actions."""

from functools import partial
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse

from jobs import monitor, operations
from jobs.alerts import actions as changes
from jobs.alerts.reads import AlertSnapshot, list_latest_tests, list_messages
from jobs.conf import config
from jobs.core.durations import parse_duration
from jobs.core.field_types import MAX_JOB_ID
from jobs.dashboard.access import (
    ErrorPage,
    action,
    bad_filter,
    has_permission,
    next_url,
    page,
    require_permission,
)
from jobs.dashboard.components.alert_rows import alert_row, checking, message_row
from jobs.dashboard.components.paging import Paging, page_offset
from jobs.dashboard.formatting import exact_time
from jobs.dashboard.layout import panel, render
from jobs.dashboard.links import Link, Redirect, route
from jobs.filters.cursors import job_id
from jobs.operations.values import MAX_REASON_LENGTH, ActionRefused

SHOWN_VALUES = 5
SHOWN_UNSENT = 20
PAGE_SIZE = 25
SILENCES = {"1h": "1 h", "4h": "4 h", "24h": "24 h", "7d": "7 d"}


@page
def list_alerts(request: HttpRequest) -> HttpResponse:
    try:
        before = job_id(request.GET["before"]) if "before" in request.GET else None
    except ValueError:
        raise bad_filter(["before is the number of a message."]) from None
    loaded = panel(lambda: _load(before, has_permission(request, "manage_alerts")))
    return render(request, "alerts", {"section": "alerts", "live": True, "loaded": loaded})


def _load(before: int | None, with_addresses: bool) -> dict[str, Any]:
    alerts, here = monitor.list_alerts(), Link.to("alerts")
    row_of = partial(message_row, with_addresses=with_addresses)
    tests = {name: row_of(test) for name, test in list_latest_tests().items()}
    history = list_messages(PAGE_SIZE + 1, before)
    rows = [alert_row(alert, alert.states[:SHOWN_VALUES]) for alert in alerts]
    return {
        "rows": rows,
        "firing": [row for row in rows if row["alert"].states],
        "checking": checking(alerts),
        "channels": [
            (name, Link.to("test-channel").set(channel=name), tests.get(name))
            for name in config().alert_channels
        ],
        "unsent": list(map(row_of, list_messages(SHOWN_UNSENT, unsent=True))),
        "history": list(map(row_of, history[:PAGE_SIZE])),
        "link": here,
        "paged": before is not None,
        "older": here.set(before=history[-2].id) if len(history) > PAGE_SIZE else None,
    }


def find_alert(id: int) -> AlertSnapshot:
    if alert := next((each for each in monitor.list_alerts() if each.id == id), None):
        return alert
    raise ErrorPage(404, "No such alert", "It may have been deleted.")


@page
def alert_page(request: HttpRequest, id: int) -> HttpResponse:
    alert, offset = find_alert(id), page_offset(request, PAGE_SIZE)
    context = {
        "section": "alerts",
        "live": True,
        "row": alert_row(alert, alert.states[offset : offset + PAGE_SIZE]),
        "alert": alert,
        "checking": checking([alert]),
        "paging": Paging(Link(route("alert", id)), offset, PAGE_SIZE, len(alert.states)),
        "silences": SILENCES,
        "max_reason": MAX_REASON_LENGTH,
    }
    return render(request, "alert", context)


@action
def silence(request: HttpRequest, id: int) -> HttpResponse:
    require_permission(request, "manage_alerts")
    alert, length = find_alert(id), request.POST.get("length", "")
    if length not in ("", *SILENCES):
        raise ActionRefused(f"length is one of {', '.join(SILENCES)}.")
    until = monitor.now() + parse_duration(length) if length else None
    reason = request.POST.get("reason", "")
    operations.silence_alert(alert.name, until, actor=request.user, reason=reason)
    state = f"silenced until {exact_time(until)}" if until else "no longer silenced"
    messages.success(request, f"“{alert.name}” is {state}.", fail_silently=True)
    return Redirect(next_url(request, route("alerts")))


@action
def delete(request: HttpRequest, id: int) -> HttpResponse:
    require_permission(request, "manage_alerts")
    name = find_alert(id).name
    operations.delete_alert(name, actor=request.user, reason=request.POST.get("reason", ""))
    messages.success(request, f"Deleted the alert “{name}”.", fail_silently=True)
    return Redirect(route("alerts"))


@action
def send_test(request: HttpRequest) -> HttpResponse:
    require_permission(request, "manage_alerts")
    is_new = changes.send_test(channel := request.GET.get("channel", ""), actor=request.user)
    text = f"{'A' if is_new else 'The last'} test goes to “{channel}”. Channels shows its result."
    messages.success(request, text, fail_silently=True)
    return Redirect(route("alerts"))


@action
def discard(request: HttpRequest, id: int) -> HttpResponse:
    require_permission(request, "manage_alerts")
    if id <= MAX_JOB_ID and changes.discard_message(id, actor=request.user):
        messages.success(request, "The message will not be tried again.", fail_silently=True)
    else:
        messages.warning(request, "It has been sent or discarded already.", fail_silently=True)
    return Redirect(route("alerts"))
