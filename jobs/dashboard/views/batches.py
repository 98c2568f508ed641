"""The list of batches, one batch's page, and cancelling or continuing one."""

from dataclasses import replace
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse

from jobs import monitor, operations
from jobs.core.actions import Action
from jobs.core.query import JobQuery
from jobs.core.scope import current_scopes
from jobs.core.states import BatchState, Callback, JobState
from jobs.dashboard.access import (
    action,
    bad_filter,
    has_permission,
    next_url,
    not_stored,
    page,
    read_filter,
    require_permission,
)
from jobs.dashboard.components.batch_rows import batch_row, batch_rows, state_counts
from jobs.dashboard.components.bulk_buttons import buttons_for_matching
from jobs.dashboard.components.filter_bar import filter_bar
from jobs.dashboard.components.job_set import JobSet
from jobs.dashboard.components.suspects import suspect_rows
from jobs.dashboard.layout import banners, panel, panels, render
from jobs.dashboard.links import Link, Redirect, route
from jobs.filters.cursors import job_id
from jobs.monitor.values import BatchSnapshot
from jobs.operations.batches import start_cancel
from jobs.operations.values import MAX_REASON_LENGTH

PAGE_SIZE = 50
SHOWN_STAGES = 20
SHOWN_FAILURES = 5
# Workers cancel the members that are left after this many seconds.
CANCEL_SECONDS = 1.0


@page
def list_batches(request: HttpRequest) -> HttpResponse:
    """``before`` is the last batch shown, after an ``f`` while those are failed ones."""
    given = request.GET.copy()
    cursor = given.pop("before", [""])[-1]
    inside = given.pop("inside", [""])[-1]
    filters = read_filter(given)
    try:
        before = job_id(cursor.removeprefix("f")) if cursor else None
        parent_id = job_id(inside) if inside else None
    except ValueError as error:
        raise bad_filter([error]) from None
    here = Link.of_filter("batches", filters)
    in_failed = not cursor or cursor.startswith("f")
    table = panel(lambda: _table(filters.query, parent_id, before, in_failed, here))
    context = {"section": "batches", "live": True, "table": table, "paged": bool(cursor)}
    link = here.set(inside=parent_id)
    return render(request, "batches", context | {"bar": filter_bar(here, "batches"), "link": link})


def _table(
    query: JobQuery, parent_id: int | None, before: int | None, in_failed: bool, here: Link
) -> dict[str, Any]:
    """A page, with the failed ones first."""
    where: dict[str, Any] = {"parent_id": parent_id, "outermost": parent_id is None}
    found, limit = list[BatchSnapshot](), PAGE_SIZE + 1
    if current_scopes():
        found = monitor.list_batches(query, limit=limit, before=before, **where)
    elif in_failed:
        found += monitor.list_batches(query, limit=limit, before=before, failed=True, **where)
    if (left := limit - len(found)) and not current_scopes():
        start = None if in_failed else before
        found += monitor.list_batches(query, limit=left, before=start, failed=False, **where)
    older = None
    if found[PAGE_SIZE:]:
        last = found[PAGE_SIZE - 1]
        older = here.set(inside=parent_id, before=f"{'f' * _has_failed(last)}{last.id}")
    return {"rows": batch_rows(found[:PAGE_SIZE]), "older": older}


def _has_failed(batch: BatchSnapshot) -> bool:
    return batch.state is BatchState.FAILED


def _find(id: int) -> BatchSnapshot:
    if batch := monitor.get_batch(id):
        return batch
    raise not_stored("batch", id)


@page
def batch_page(request: HttpRequest, id: int) -> HttpResponse:
    members = JobSet(JobQuery(batch_id=id), {})
    dead = members.dead_letters()
    found = panels(
        whole=lambda: _whole(request, _find(id), members),
        stages=lambda: _stages(members),
        failures=lambda: _failures(dead),
        suspects=lambda: suspect_rows(dead) if dead.count else [],
        inner=lambda: _table(JobQuery(), id, None, True, Link.to("batches")),
        banners=banners,
    )
    context = {"section": "batches", "live": True, "id": id, "max_reason": MAX_REASON_LENGTH}
    return render(request, "batch", context | found)


def _whole(request: HttpRequest, batch: BatchSnapshot, members: JobSet) -> dict[str, Any]:
    waits = any(each.name is Callback.ON_SUCCESS and not each.job_id for each in batch.callbacks)
    has_stopped = batch.state in (BatchState.FAILED, BatchState.CANCELLED)
    is_open = batch.state is BatchState.RUNNING or (waits and has_stopped)
    buttons = buttons_for_matching(request, members, {s.value: n for s, n in batch.counts.items()})
    return batch_row(batch) | {
        "parent": batch.parent_id and monitor.get_batch(batch.parent_id),
        "callbacks": [
            (each, each.job_id and monitor.get_job(each.job_id)) for each in batch.callbacks
        ],
        "obstacles": state_counts({**batch.counts, JobState.SUCCEEDED: 0}, members.link),
        "has_lost": any(state is not JobState.SUCCEEDED for state in batch.pruned),
        "buttons": [each for each in buttons if each.action is Action.REQUEUE],
        "may_continue": waits and has_stopped and has_permission(request, "requeue_job"),
        "may_cancel": is_open and not batch.is_cancelled and has_permission(request, "cancel_job"),
    }


def _stages(members: JobSet) -> dict[str, Any]:
    """The job types, in the order in which each first came."""
    types = monitor.get_field_facet("wire_name", members.query)
    rows = []
    for each in types[:SHOWN_STAGES]:
        stage = members.where(wire_name=each.value)
        counts = {f.value: f.count for f in monitor.get_field_facet("state", stage.query)}
        span = monitor.get_time_span("enqueued", stage.query)
        row = {"name": each.value, "link": stage.link, "counts": state_counts(counts, stage.link)}
        rows.append((span and span[0], each.value, row))
    return {"rows": [row for *_, row in sorted(rows)], "more": len(types[SHOWN_STAGES:])}


def _failures(dead: JobSet) -> dict[str, Any]:
    found = monitor.list_failures(dead.query, limit=SHOWN_FAILURES + 1)
    scope = Link.of_query("jobs", replace(dead.query, state=None))
    rows = [
        (each, scope.at("failure", each.fingerprint), dead.link.set(fingerprint=each.fingerprint))
        for each in found[:SHOWN_FAILURES]
    ]
    return {"rows": rows, "has_more": len(found) > len(rows), "link": scope.at("dead-letters")}


@action
def cancel(request: HttpRequest, id: int) -> HttpResponse:
    require_permission(request, "cancel_job")
    reason, name = request.POST.get("reason", "").strip(), _find(id).name
    start_cancel(id, actor=request.user, reason=reason, seconds=CANCEL_SECONDS)
    text = f"Batch {name} is cancelled. Its running members are asked to stop."
    messages.success(request, text, fail_silently=True)
    return Redirect(next_url(request, route("batch", id)))


@action
def carry_on(request: HttpRequest, id: int) -> HttpResponse:
    require_permission(request, "requeue_job")
    reason = request.POST.get("reason", "").strip()
    job = operations.continue_batch(_find(id).id, actor=request.user, reason=reason)
    messages.success(request, f"Enqueued its on_success as job #{job}.", fail_silently=True)
    return Redirect(next_url(request, route("batch", id)))
