"""Cancelling a batch, and continuing one although not every member has succeeded."""

import math
import time
from collections.abc import Iterator

from django.db.models import Q

from jobs import db
from jobs.core.actions import Action, Seen
from jobs.core.query import JobQuery
from jobs.core.states import BatchState, Callback, JobState
from jobs.models import Audit, Job, StoredBatch
from jobs.models.operations import dump_query
from jobs.monitor.listing import checked_id
from jobs.operations import audit, moving
from jobs.operations.values import (
    UNNAMED,
    ActionRefused,
    ActionResult,
    Actor,
    actor_name,
    checked_reason,
)
from jobs.store import settling

CANCEL_BATCH, CONTINUE_BATCH = "cancel_batch", "continue_batch"
# Seconds between tries while members are locked.
BUSY_SECONDS = 0.05

_IS_NOT_CLEAN_UP = ~Q(callback=Callback.ON_FINISH.value)


def cancel_batch(id: int, *, actor: Actor = UNNAMED, reason: str = "") -> ActionResult:
    """Cancel its unfinished members and later follow-ups, and withhold ``on_success``."""
    return start_cancel(id, actor=actor, reason=reason, seconds=math.inf)


def start_cancel(id: int, *, actor: Actor, reason: str, seconds: float) -> ActionResult:
    """Workers cancel the members that are left after about that long."""
    name, reason, deadline = actor_name(actor), checked_reason(reason), time.monotonic() + seconds
    with db.writing():
        batch = _locked(id, follow_ups=True)
        if batch.state == BatchState.SUCCEEDED:
            raise ActionRefused("The batch has already succeeded.")
        inside = [*_inside(id)]
        for level in inside:
            StoredBatch.objects.filter(id__in=level).update(is_cancelled=True)
        entry = _audit(CANCEL_BATCH, batch, name, reason)
        StoredBatch.objects.filter(id=id).update(cancel_id=entry.id)
        settling.settle([each for level in inside for each in level])
    while _cancel_some(id) and time.monotonic() < deadline:
        pass
    return ActionResult(Audit.objects.get(id=entry.id).moved)


def continue_batch(id: int, *, actor: Actor = UNNAMED, reason: str = "") -> int:
    """Enqueue the ``on_success`` of a failed or cancelled batch, and return that job's id."""
    name, reason = actor_name(actor), checked_reason(reason)
    with db.writing():
        batch = _locked(id)
        if not (callback := batch.callbacks.get(Callback.ON_SUCCESS)):
            raise ActionRefused("The batch has no on_success.")
        if "job_id" in callback:
            raise ActionRefused(f"Its on_success is enqueued already, as job {callback['job_id']}.")
        if batch.state == BatchState.RUNNING:
            raise ActionRefused("The batch is still running. Cancel it first, or let it end.")
        StoredBatch.objects.filter(id=id).update(is_cancelled=False, cancel_id=None)
        settling.settle([id], forced=id)
        job_id: int = StoredBatch.objects.get(id=id).callbacks[Callback.ON_SUCCESS]["job_id"]
        audit.extend_entry(_audit(CONTINUE_BATCH, batch, name, reason), [job_id])
    return job_id


def advance_cancels() -> bool:
    """For maintenance. Returns whether work is left."""
    ids = StoredBatch.objects.filter(cancel_id__isnull=False).values_list("id", flat=True)
    return sum(map(_cancel_some, ids)) > 0


def _cancel_some(id: int) -> bool:
    """Returns whether there may be more."""
    members = Job.objects.filter(
        Q(state=JobState.SCHEDULED.value) | Q(state=JobState.RUNNING.value, cancel_requested=False),
        _IS_NOT_CLEAN_UP,
        batch_id__in=[each for level in _inside(id) for each in level],
    )
    with db.writing_batch():
        locked = members.select_for_update(skip_locked=True, no_key=True)
        ids = list(locked.values_list("id", flat=True)[: moving.SIZE])
        settling.lock([id])
        cancelling = StoredBatch.objects.filter(id=id, cancel_id__isnull=False)
        if not (entry_id := cancelling.values_list("cancel_id", flat=True).first()):
            return False
        result = moving.move(Action.CANCEL, dict.fromkeys(ids, Seen()), {}, wait=False)
        entry = Audit.objects.get(id=entry_id)
        audit.extend_entry(entry, result.moved, asked_to_stop=result.asked_to_stop)
        if not members.exists():
            cancelling.update(cancel_id=None)
            return False
    time.sleep(0 if ids else BUSY_SECONDS)
    return True


def _inside(id: int) -> Iterator[list[int]]:
    """The batch and those inside it, level by level, without what an ``on_finish`` started."""
    level = [id]
    while level:
        yield level
        inner = StoredBatch.objects.filter(_IS_NOT_CLEAN_UP, parent_id__in=level)
        level = list(inner.values_list("id", flat=True))


def _locked(id: int, *, follow_ups: bool = False) -> StoredBatch:
    if not (locked := settling.lock([checked_id(id)], follow_ups=follow_ups)):
        raise ActionRefused(f"There is no batch {id}.")
    settling.settle(locked)
    return StoredBatch.objects.get(id=id)


def _audit(action: str, batch: StoredBatch, actor: str, reason: str) -> Audit:
    query = dump_query(JobQuery(batch_id=batch.id))
    return audit.add_entry(action, actor, reason=reason, query=query)
