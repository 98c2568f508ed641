"""Queues, fair keys and live workers; pausing and resuming."""

from collections import Counter
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse

from jobs import monitor
from jobs.core.query import JobQuery
from jobs.core.states import Engine, JobPhase, JobState
from jobs.dashboard.access import action, bad_filter, next_url, page, require_permission
from jobs.dashboard.components.action_counts import Count
from jobs.dashboard.components.breakdown import table_link
from jobs.dashboard.components.paging import Paging, page_offset
from jobs.dashboard.components.pauses import Switch, switch
from jobs.dashboard.components.queue_table import is_abandoned, queue_rows, queues_by_trouble
from jobs.dashboard.layout import panel, render
from jobs.dashboard.links import Link, Redirect, route
from jobs.filters.text import trimmed
from jobs.monitor.vacuum import find_old_transaction
from jobs.monitor.values import QueueSnapshot
from jobs.operations import queues as pausing
from jobs.operations.queues import TITLES, pause_refusals
from jobs.operations.values import MAX_REASON_LENGTH

PAGE_SIZE = 50
SHOWN_RUNNING = 8
SHOWN_KEYS = 10


@page
def queues(request: HttpRequest) -> HttpResponse:
    if unknown := [name for name in request.GET if name not in ("search", "page")]:
        raise bad_filter([f"This page takes only search and page. Leave out {', '.join(unknown)}."])
    search, offset = trimmed(request.GET.get("search", "")), page_offset(request, PAGE_SIZE)
    context = {
        "section": "queues",
        "live": True,
        "max_reason": MAX_REASON_LENGTH,
        "search": search,
        "table": panel(lambda: _table(search, offset)),
        "pauses": panel(lambda: [*map(Switch.of, monitor.list_pauses())]),
        "keys": panel(_keys),
        "old_transaction": panel(find_old_transaction),
        "workers": panel(lambda: _workers(Engine.BACKWAVE)),
        "celery_workers": panel(lambda: _workers(Engine.CELERY)),
        "running_link": Link.to("jobs").set(state=JobState.RUNNING),
    }
    return render(request, "queues", context)


def _table(search: str, offset: int) -> dict[str, Any]:
    every = queues_by_trouble()
    matching = [queue for queue in every if search.casefold() in queue.name.casefold()]
    shown = matching[offset : offset + PAGE_SIZE]
    refusals = pause_refusals([queue.name for queue in shown if not queue.paused_at])
    rows, here = queue_rows(shown), Link.to("queues").set(search=search or None)
    for row in rows:
        queue = row["queue"]
        row["toggle_link"] = Link.to("resume" if queue.paused_at else "pause").set(queue=queue.name)
        row["pause_refusal"] = refusals.get(queue.name) or _idle_celery_note(queue)
    return {
        "rows": rows,
        "paging": Paging(here, offset, PAGE_SIZE, len(matching)),
        "is_searchable": bool(search) or len(every) > PAGE_SIZE,
        "abandoned": [queue.name for queue in every if is_abandoned(queue)],
        "without_celery": [queue.name for queue in every if queue.celery_unserved],
        "has_celery": any(queue.celery_workers is not None for queue in every),
    }


def _keys() -> dict[str, Any]:
    """The fair keys with the most due jobs, and then with the most that wait for anything."""
    queries = {
        "due": JobQuery(phase=JobPhase.DUE),
        "scheduled": JobQuery(state=JobState.SCHEDULED),
        "running": JobQuery(state=JobState.RUNNING),
    }
    counts = {
        name: Counter({f.value: f.count for f in monitor.get_field_facet("fair_key", query)})
        for name, query in queries.items()
    }
    keys, pauses = sorted(counts["scheduled"]), monitor.list_pauses()
    keys.sort(key=lambda key: (counts["due"][key], counts["scheduled"][key]), reverse=True)
    rows = [
        {
            "switch": switch("fair_key", key, pauses),
            "counts": [
                Count(name, counts[name][key], Link.of_query("jobs", query).set(fair_key=key))
                for name, query in queries.items()
            ],
        }
        for key in keys[:SHOWN_KEYS]
    ]
    every = Link.of_query("jobs", queries["scheduled"])
    return {"rows": rows, "more": len(keys[SHOWN_KEYS:]), "link": table_link(every, "fair_key")}


def _idle_celery_note(queue: QueueSnapshot) -> str | None:
    """For a queue that only Celery's workers serve, and in which nothing waits or runs."""
    has_jobs = any((queue.due, queue.later, queue.retrying, queue.held, queue.running))
    if queue.celery_workers and not (queue.workers or queue.paused_at or has_jobs):
        return "Celery serves this queue, and its workers do not heed a pause."
    return None


def _workers(engine: Engine) -> list[dict[str, Any]]:
    return [
        {"worker": w, "shown": w.running[:SHOWN_RUNNING], "more": len(w.running[SHOWN_RUNNING:])}
        for w in monitor.list_workers(engine=engine)
    ]


@action
def set_paused(request: HttpRequest, paused: bool) -> HttpResponse:
    require_permission(request, "pause_queue")
    given = request.POST.dict() | request.GET.dict()
    field = next((each for each in TITLES if each in given), "queue")
    name, reason = given.get(field, ""), request.POST.get("reason", "").strip()
    subject = f"{TITLES[field].capitalize()} {name}"
    if pausing.set_paused(field, name, paused=paused, actor=request.user, reason=reason):
        text = "is paused. Its running jobs will finish." if paused else "is running again."
        messages.success(request, f"{subject} {text}", fail_silently=True)
    else:
        text = f"{subject} was {'already' if paused else 'not'} paused. Nothing changed."
        messages.warning(request, text, fail_silently=True)
    return Redirect(next_url(request, route("queues")))
