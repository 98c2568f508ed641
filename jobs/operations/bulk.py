"""Bulk actions: prepared, confirmed, then advanced in short batches by any process."""

import time
from collections import Counter
from collections.abc import Collection, Mapping
from datetime import timedelta

from jobs import db
from jobs.core.actions import Action, Seen
from jobs.core.scope import unscoped
from jobs.core.states import JobState
from jobs.db import sql
from jobs.index.maintenance import forget_removed_tags
from jobs.models import Audit, Bulk, BulkJob
from jobs.models.operations import load_query
from jobs.operations import audit, moving, preparing
from jobs.operations.targets import Target, checked_spread, checked_target
from jobs.operations.values import (
    ActionRefused,
    Actor,
    BulkAction,
    BulkStatus,
    actor_name,
    checked_reason,
)

BUSY_SECONDS = 0.05
MAX_PAUSE = timedelta(seconds=0.5)


def prepare_action(
    action: Action,
    target: Target,
    *,
    actor: Actor,
    everything: bool = False,
    attempts: Mapping[int, int] | None = None,
) -> BulkAction:
    """Record the jobs that the action can move. Nothing moves until it is confirmed."""
    checked = checked_target(target, attempts, everything=everything)
    return _describe(preparing.prepare(Action(action), checked, actor_name(actor)))


def prepare_seen(action: Action, chosen: Mapping[int, Seen], *, actor: Actor) -> BulkAction:
    """``prepare_action`` for jobs that someone saw earlier. Those that differ now are left out."""
    return _describe(preparing.prepare(action, chosen, actor_name(actor)))


def confirm_action(
    id: int, *, actor: Actor, reason: str = "", spread: timedelta = timedelta(0)
) -> BulkAction:
    """Start a prepared action. Only the first confirmation counts."""
    return confirm(id, actor=actor, reason=reason, spread=spread)[0]


def confirm(
    id: int, *, actor: Actor, reason: str, spread: timedelta, leave_out: Collection[JobState] = ()
) -> tuple[BulkAction, bool]:
    """The action, and whether this call started it. It drops jobs recorded in ``leave_out``."""
    name, reason = actor_name(actor), checked_reason(reason)
    with db.writing():
        bulk = _found(Bulk.objects.select_for_update().filter(id=id).first())
        if is_first := bulk.status == BulkStatus.PREPARED:
            preparing.leave_out(bulk, leave_out)
            bulk.spread = checked_spread(Action(bulk.action), spread)
            bulk.actor, bulk.reason = name, reason
            bulk.status = (BulkStatus.RUNNING if bulk.total else BulkStatus.DONE).value
            bulk.save(using=db.alias())
            if bulk.total:
                audit.add_entry(
                    bulk.action,
                    name,
                    reason=reason,
                    query=bulk.query,
                    skipped=sum(bulk.left_out.values()),
                    bulk_id=bulk.id,
                    detail=_spread_detail(spread),
                )
    return _describe(bulk), is_first


def advance_action(id: int, seconds: float) -> BulkAction:
    """Work on a confirmed action for about that long, or until it is done."""
    deadline = time.monotonic() + seconds
    bulk = step(id, wait=False)
    while bulk.status is BulkStatus.RUNNING and time.monotonic() < deadline:
        bulk = step(id, wait=False)
    return bulk


def advance_pending(seconds: float) -> bool:
    """Advance each running action, and discard stale ones. Returns whether work is left."""
    deadline = time.monotonic() + seconds
    stale_before = db.now() - preparing.KEEP_UNCONFIRMED
    rows = Bulk.objects.exclude(status=BulkStatus.DONE.value).order_by("id")
    running, stale = [], []
    for id, status, created_at in rows.values_list("id", "status", "created_at"):
        if status == BulkStatus.RUNNING:
            running.append(id)
        elif created_at < stale_before:
            stale.append(id)
    while running or stale:
        running = [id for id in running if step(id, wait=False).status is BulkStatus.RUNNING]
        if stale and not preparing.discard(stale[-1]):
            stale.pop()
        if time.monotonic() >= deadline:
            break
    return bool(running or stale)


def get_action(id: int) -> BulkAction | None:
    bulk = Bulk.objects.filter(id=id, status__isnull=False).first()
    return _describe(bulk) if bulk else None


def list_unfinished_actions() -> list[BulkAction]:
    """The actions that are confirmed and not yet done, oldest first."""
    # Every page asks, and mostly there is none. The first test selects the partial index.
    rows = sql.fetch_unscoped("""SELECT id FROM backwave_bulk
        WHERE NOT (status = 'done' AND status IS NOT NULL) AND status = 'running'""")
    found = Bulk.objects.filter(id__in=[id for (id,) in rows]).order_by("id") if rows else ()
    return list(map(_describe, found))


def step(id: int, *, wait: bool) -> BulkAction:
    """Commit one batch, if the action is running. Without ``wait``, never queue for a row lock."""
    bulk = _found(Bulk.objects.filter(id=id).first())
    if bulk.status != BulkStatus.RUNNING:
        return _describe(bulk)
    pauses = db.must_pause_between_batches()
    if pauses and bulk.rest_until:
        time.sleep(max(0, min(bulk.rest_until - db.now(), MAX_PAUSE).total_seconds()))
    with db.writing():
        locked = Bulk.objects.select_for_update(skip_locked=not wait).filter(id=id).first()
        # If another process has just written a batch, SQLite's other writers are due a new pause.
        if locked and (locked.status != bulk.status or (pauses and locked.moved != bulk.moved)):
            return _describe(locked)
        has_moved = locked and _move_batch(locked, wait=wait)
    if not has_moved:
        time.sleep(BUSY_SECONDS)
    elif locked and (locked.action, locked.status) == (Action.ERASE, BulkStatus.DONE):
        with unscoped():
            forget_removed_tags()
    return _describe(locked or bulk)


@unscoped()
def _move_batch(bulk: Bulk, *, wait: bool) -> bool:
    started = db.now()
    recorded = BulkJob.objects.filter(bulk=bulk)
    rows = recorded.order_by("job_id").values_list("job_id", *Seen._fields)[: moving.SIZE]
    chosen = {id: Seen(*seen) for id, *seen in rows}
    # Counted from each batch's own time, so that a restart does not start a burst.
    places = enumerate(chosen, bulk.moved + bulk.skipped)
    delays = {id: bulk.spread * (place / bulk.total) for place, id in places if bulk.spread}
    result = moving.move(Action(bulk.action), chosen, delays, wait=wait)
    if not result.settled:
        return False
    recorded.filter(job_id__in=result.settled).delete()
    audit.extend_entry(
        Audit.objects.get(bulk_id=bulk.id),
        result.moved,
        skipped=len(result.skipped),
        asked_to_stop=result.asked_to_stop,
    )
    bulk.moved += len(result.moved)
    bulk.skipped += len(result.skipped)
    bulk.asked_to_stop = (bulk.asked_to_stop or 0) + result.asked_to_stop
    bulk.problems = dict(Counter(bulk.problems) + result.problems)
    if bulk.moved + bulk.skipped == bulk.total:
        bulk.status = BulkStatus.DONE.value
    ended = db.now()
    bulk.rest_until = ended + (ended - started)
    bulk.save(using=db.alias())
    return True


def _spread_detail(spread: timedelta) -> str:
    return f"Spread over {spread / timedelta(minutes=1):g} min." if spread else ""


def _found(bulk: Bulk | None) -> Bulk:
    if bulk is None or bulk.status is None:
        raise ActionRefused("This action was discarded before it was confirmed. Start it again.")
    return bulk


def _describe(bulk: Bulk) -> BulkAction:
    return BulkAction(
        id=bulk.id,
        action=Action(bulk.action),
        status=BulkStatus(str(bulk.status)),
        query=load_query(bulk.query),
        total=bulk.total,
        moved=bulk.moved,
        skipped=bulk.skipped,
        problems=bulk.problems,
        actor=bulk.actor,
        reason=bulk.reason,
        created_at=bulk.created_at,
        left_out=bulk.left_out,
        spread=bulk.spread,
        asked_to_stop=bulk.asked_to_stop or 0,
    )
