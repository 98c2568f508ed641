"""Queues and live workers; pausing and resuming."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect

from jobs import monitor, operations
from jobs.dashboard.access import action, bad_filter, next_url, page, require_permission
from jobs.dashboard.layout import panel, render
from jobs.dashboard.links import Link, route
from jobs.operations.values import MAX_REASON_LENGTH
from jobs.query import JobPhase, JobState

SHOWN_RUNNING = 8


def queue_rows() -> list[dict[str, Any]]:
    rows, jobs = [], Link.to("jobs")
    for queue in monitor.list_queues():
        link = jobs.set(queue=queue.name)
        depths = [(getattr(queue, phase), link.set(phase=phase)) for phase in JobPhase]
        rows.append(
            {
                "queue": queue,
                "link": link,
                "waiting_link": link.set(state=JobState.SCHEDULED),
                "depths": [*depths, (queue.running, link.set(state=JobState.RUNNING))],
                "finished_link": link.set(finished_since=queue.finished_since),
            }
        )
    return rows


@page
def queues(request: HttpRequest) -> HttpResponse:
    if request.GET:
        raise bad_filter([f"This page takes no filter. Leave out {', '.join(request.GET)}."])
    context = {
        "section": "queues",
        "live": True,
        "max_reason": MAX_REASON_LENGTH,
        "rows": panel(_rows_with_pause_buttons),
        "workers": panel(_workers),
        "running_link": Link.to("jobs").set(state=JobState.RUNNING),
    }
    return render(request, "queues", context)


def _rows_with_pause_buttons() -> list[dict[str, Any]]:
    rows = queue_rows()
    for row in rows:
        queue = row["queue"]
        row["toggle_link"] = Link.to("resume" if queue.paused_at else "pause").set(queue=queue.name)
        row["pause_refusal"] = None if queue.paused_at else operations.pause_refusal(queue.name)
    return rows


def _workers() -> list[dict[str, Any]]:
    return [
        {"worker": w, "shown": w.running[:SHOWN_RUNNING], "more": len(w.running[SHOWN_RUNNING:])}
        for w in monitor.list_workers()
    ]


@action
def set_paused(request: HttpRequest, paused: bool) -> HttpResponse:
    require_permission(request, "pause_queue")
    name = request.GET.get("queue") or request.POST.get("queue", "")
    change = operations.pause_queue if paused else operations.resume_queue
    change(name, actor=request.user, reason=request.POST.get("reason", "").strip())
    text = "is paused. Its running jobs will finish." if paused else "is running again."
    messages.success(request, f"Queue {name} {text}", fail_silently=True)
    return HttpResponseRedirect(next_url(request, route("queues")))
