"""Batches, queues, pauses, workers and schedules."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from jobs import monitor, operations
from jobs.core.query import JobQuery
from jobs.endpoints.calling import (
    Changed,
    Id,
    Limit,
    Page,
    Reason,
    Results,
    by_id,
    endpoint,
    found,
)
from jobs.monitor.pauses import PauseSnapshot
from jobs.monitor.values import BatchSnapshot, QueueSnapshot, WorkerSnapshot
from jobs.operations.queues import set_paused
from jobs.operations.values import ActionResult
from jobs.schedules.reads import ScheduleSnapshot


@dataclass(frozen=True)
class Enqueued:
    job_id: int | None


@endpoint("GET batches/", page="batches/")
def list_batches(
    query: JobQuery,
    *,
    failed: bool | None = None,
    inside: Id | None = None,
    limit: Limit = 50,
    before: Id | None = None,
) -> Page[BatchSnapshot]:
    """The batches with a member that matches, newest first, with their members by state. The
    filter batch_id=… selects one's members."""
    read = partial(monitor.list_batches, query, failed=failed, parent_id=inside)
    return by_id(read, limit, before)


@endpoint("GET batches/{id}/")
def get_batch(id: int) -> BatchSnapshot:
    """One batch."""
    return found(monitor.get_batch(id), "batch")


@endpoint("POST batches/{id}/cancel/", "cancel_job")
def cancel_batch(user: Any, id: int, *, reason: Reason = "") -> ActionResult:
    """Cancel its unfinished members and later follow-ups, and withhold its on_success."""
    return operations.cancel_batch(get_batch(id).id, actor=user, reason=reason)


@endpoint("POST batches/{id}/continue/", "requeue_job")
def continue_batch(user: Any, id: int, *, reason: Reason = "") -> Enqueued:
    """Enqueue the on_success of a failed or cancelled batch."""
    return Enqueued(operations.continue_batch(get_batch(id).id, actor=user, reason=reason))


@endpoint("GET queues/", page="queues/")
def list_queues() -> Results[QueueSnapshot]:
    """Every queue: its waiting and running jobs, its longest wait, its workers and its pause."""
    return Results(monitor.list_queues())


@endpoint("GET pauses/")
def list_pauses() -> Results[PauseSnapshot]:
    """Every paused queue, job type and fair key."""
    return Results(monitor.list_pauses())


@endpoint("POST pauses/", "pause_queue")
def set_pause(
    user: Any,
    *,
    field: Literal["queue", "wire_name", "fair_key"],
    value: str | int,
    paused: bool,
    reason: Reason = "",
) -> Changed:
    """Pause or resume a queue, a job type or a fair key."""
    return Changed(set_paused(field, str(value), paused=paused, actor=user, reason=reason))


@endpoint("GET workers/")
def list_workers(*, engine: Literal["backwave", "celery"] = "backwave") -> Results[WorkerSnapshot]:
    """The live workers, with the ids of the jobs that they are running."""
    return Results(monitor.list_workers(engine=engine))


@endpoint("GET schedules/")
def list_schedules() -> Results[ScheduleSnapshot]:
    """Every schedule, with its latest ticks."""
    return Results(monitor.list_schedules())


@endpoint("POST schedules/pause/", "manage_schedules")
def pause_schedule(user: Any, *, name: str, reason: Reason = "") -> Changed:
    """Fire no ticks until it is resumed."""
    return Changed(operations.pause_schedule(name, actor=user, reason=reason))


@endpoint("POST schedules/resume/", "manage_schedules")
def resume_schedule(user: Any, *, name: str, reason: Reason = "") -> Changed:
    """Go on from the next tick."""
    return Changed(operations.resume_schedule(name, actor=user, reason=reason))


@endpoint("POST schedules/run/", "manage_schedules")
def run_schedule(user: Any, *, name: str, reason: Reason = "") -> Enqueued:
    """Fire an extra tick now. The id is null if it was skipped, as any other would have been."""
    return Enqueued(operations.run_schedule(name, actor=user, reason=reason))
