"""Renders pages in the shared layout, and loads panels, each under its own time limit."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render as render_template
from django_htmx.middleware import HtmxDetails

from jobs import monitor, operations
from jobs.conf import config
from jobs.core.scope import current_scopes
from jobs.dashboard.account_links import account_links
from jobs.dashboard.links import next_url
from jobs.errors import QueryTimeout
from jobs.monitor.access import may
from jobs.monitor.searches import searchable_by

T = TypeVar("T")

PERMISSIONS = (
    "view_job",
    "view_sensitive_data",
    "requeue_job",
    "cancel_job",
    "erase_job",
    "pause_queue",
    "manage_alerts",
    "manage_schedules",
    "view_audit",
)


def panel(load: Callable[[], T]) -> T | None:
    """Call ``load`` in one read snapshot. Return ``None`` if it exceeds the time limit."""
    try:
        with monitor.snapshot(config().query_time_limit):
            return load()
    except QueryTimeout:
        return None


def panels(**loads: Callable[[], Any]) -> dict[str, Any]:
    """Like ``panel`` for each. They share a snapshot and its cache until one times out."""
    found, waiting = dict.fromkeys(loads), list(loads)
    while waiting:
        name = waiting.pop(0)
        with suppress(QueryTimeout), monitor.snapshot(config().query_time_limit) as moment:
            found[name] = loads[name]()
            while waiting:
                name = waiting.pop(0)
                moment.deadline.restart()
                found[name] = loads[name]()
    return found


def banners() -> dict[str, Any]:
    return {
        "no_worker": not (current_scopes() or monitor.has_live_worker()),
        "unfinished_actions": operations.list_unfinished_actions(),
    }


def render(request: HttpRequest, name: str, context: Mapping[str, Any]) -> HttpResponse:
    """A whole page; for htmx, only its main part. A page may load ``banners`` with its panels."""
    if "banners" not in context:
        context = {"banners": panel(banners), **context}
    return _render(request, name, "main" if HtmxDetails(request) else "page", context)


def render_fragment(request: HttpRequest, name: str, context: Mapping[str, Any]) -> HttpResponse:
    """Render a fragment for htmx, or a whole page for a request without JavaScript."""
    if HtmxDetails(request):
        return _render(request, name, "fragment", context)
    return render(request, name, context)


def render_error(
    request: HttpRequest, title: str, reasons: Iterable[object], status: int, back: str = ""
) -> HttpResponse:
    context = {"title": title, "reasons": reasons, "back": back or next_url(request)}
    return _render(request, "error", "page", context, status)


def _render(
    request: HttpRequest, name: str, base: str, context: Mapping[str, Any], status: int = 200
) -> HttpResponse:
    shared: dict[str, Any] = {
        "base": f"backwave/layout/{base}.html",
        "current_url": request.get_full_path(),
        "permissions": {name: may(request.user, name) for name in PERMISSIONS},
        "scopes": [(each.key, sorted(each.values)) for each in current_scopes()],
        "searchable": searchable_by(request.user),
        "time_limit": f"{config().query_time_limit.total_seconds():g}",
    }
    if base == "page":
        shared |= {
            "username": request.user.get_username(),
            "notices": messages.get_messages(request),
            **account_links(request.user),
            "refresh_seconds": config().refresh_interval.total_seconds(),
            # A request that hangs must end, so that the page can say that it is stale.
            "request_timeout": int(1000 * (20 + 6 * config().query_time_limit.total_seconds())),
        }
    return render_template(request, f"backwave/{name}.html", shared | {**context}, status=status)
