"""The Schedules page; pausing, resuming and running a schedule."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html

from jobs import monitor, operations
from jobs.core.limit import digest
from jobs.core.query import JobQuery
from jobs.core.tags import JobTagPredicate
from jobs.dashboard.access import action, bad_filter, next_url, page, require_permission
from jobs.dashboard.components.paging import Paging, page_offset
from jobs.dashboard.layout import panel, render
from jobs.dashboard.links import Link, Redirect, route
from jobs.filters.cursors import job_id
from jobs.operations.values import MAX_REASON_LENGTH
from jobs.schedules.actions import run_unless_changed
from jobs.schedules.declarations import TAG_KEY
from jobs.schedules.reads import ScheduleSnapshot

PAGE_SIZE = 25
SHOWN_TICKS = 3
# A worker fires a tick well within this.
OVERDUE = timedelta(seconds=5)


@page
def list_schedules(request: HttpRequest) -> HttpResponse:
    if unknown := [name for name in request.GET if name != "page"]:
        raise bad_filter([f"This page takes only page. Leave out {', '.join(unknown)}."])
    offset = page_offset(request, PAGE_SIZE)
    context = {
        "section": "schedules",
        "live": True,
        "max_reason": MAX_REASON_LENGTH,
        "loaded": panel(lambda: _load(offset)),
    }
    return render(request, "schedules", context)


def _load(offset: int) -> dict[str, Any]:
    every = sorted(monitor.list_schedules(), key=lambda each: each.removed_at is not None)
    served = [worker.queues for worker in monitor.list_workers() if worker.concurrency]
    return {
        "rows": [_row(each, served) for each in every[offset : offset + PAGE_SIZE]],
        "paging": Paging(Link.to("schedules"), offset, PAGE_SIZE, len(every)),
    }


def _row(schedule: ScheduleSnapshot, served: Sequence[Sequence[str]]) -> dict[str, Any]:
    name, jobs = schedule.name, Link.to("jobs")
    tagged = JobQuery(tag_predicates=[JobTagPredicate(TAG_KEY, name)])
    toggle = "resume-schedule" if schedule.paused_at else "pause-schedule"
    return {
        "id": digest(name),
        "schedule": schedule,
        "is_overdue": schedule.next_tick and schedule.next_tick < monitor.now() - OVERDUE,
        "is_served": any(not queues or schedule.queue in queues for queues in served),
        "ticks": schedule.ticks[:SHOWN_TICKS],
        "earlier_ticks": schedule.ticks[SHOWN_TICKS:],
        "jobs_link": Link.of_query("jobs", tagged),
        "type_link": jobs.set(wire_name=schedule.wire_name),
        "queue_link": jobs.set(queue=schedule.queue),
        "toggle_link": Link.to(toggle).set(name=name),
        "run_link": Link.to("run-schedule").set(name=name, seen=schedule.last_job_id or 0),
    }


@action
def set_paused(request: HttpRequest, paused: bool) -> HttpResponse:
    name, reason = _name_and_reason(request)
    change = operations.pause_schedule if paused else operations.resume_schedule
    if change(name, actor=request.user, reason=reason):
        text = (
            "is paused. Its jobs so far will still run."
            if paused
            else "goes on from its next tick."
        )
        messages.success(request, f"The schedule {name} {text}", fail_silently=True)
    else:
        text = f"The schedule {name} was {'already' if paused else 'not'} paused. Nothing changed."
        messages.warning(request, text, fail_silently=True)
    return _back(request)


@action
def run_now(request: HttpRequest) -> HttpResponse:
    name, reason = _name_and_reason(request)
    try:
        seen = job_id(request.GET["seen"]) if "seen" in request.GET else None
    except ValueError as error:
        raise bad_filter([error]) from None
    if (id := run_unless_changed(name, seen, actor=request.user, reason=reason)) is None:
        ticks = next(each.ticks for each in monitor.list_schedules() if each.name == name)
        earlier = next((tick.job_id for tick in ticks if tick.job_id), 0)
        form = 'The schedule {} enqueued nothing: <a href="{}">job #{}</a> is in its way.'
        text = format_html(form, name, route("job", earlier), earlier)
        messages.warning(request, text, fail_silently=True)
    else:
        messages.success(request, f"The schedule {name} enqueued job #{id}.", fail_silently=True)
    return _back(request)


def _name_and_reason(request: HttpRequest) -> tuple[str, str]:
    require_permission(request, "manage_schedules")
    name = request.GET.get("name") or request.POST.get("name", "")
    return name, request.POST.get("reason", "").strip()


def _back(request: HttpRequest) -> HttpResponse:
    return Redirect(next_url(request, route("schedules")))
