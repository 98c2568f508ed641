"""Pausing, resuming and running schedules."""

from jobs import db
from jobs.conf import MAX_NAME_LENGTH
from jobs.core.states import TickOutcome
from jobs.core.tags import checked_text
from jobs.models import Schedule, Tick
from jobs.operations import audit
from jobs.operations.values import UNNAMED, ActionRefused, Actor, actor_name, checked_reason
from jobs.schedules.adopting import lock_or_add
from jobs.schedules.firing import fire
from jobs.schedules.ticks import cron_of, record_missed


def pause_schedule(name: str, *, actor: Actor = UNNAMED, reason: str = "") -> bool:
    """Fire no ticks until it is resumed. Returns whether that changed anything."""
    actor, reason = actor_name(actor), checked_reason(reason)
    with db.writing():
        if (schedule := _lock(name)).paused_at:
            return False
        Schedule.objects.filter(id=schedule.id).update(paused_at=db.now())
        audit.add_entry("pause_schedule", actor, detail=f"“{name}”", reason=reason)
    return True


def resume_schedule(name: str, *, actor: Actor = UNNAMED, reason: str = "") -> bool:
    """Go on from the next tick. Returns whether that changed anything."""
    actor, reason = actor_name(actor), checked_reason(reason)
    with db.writing():
        schedule = _lock(name)
        if not schedule.paused_at:
            return False
        next_tick, now = schedule.next_tick, db.now()
        if next_tick and next_tick <= now:
            record_missed(schedule, next_tick, before=schedule.paused_at)
            next_tick = cron_of(schedule).first_after(now)
        Schedule.objects.filter(id=schedule.id).update(paused_at=None, next_tick=next_tick)
        audit.add_entry("resume_schedule", actor, detail=f"“{name}”", reason=reason)
    return True


def run_schedule(name: str, *, actor: Actor = UNNAMED, reason: str = "") -> int | None:
    """Fire an extra tick now, even if the schedule is paused.

    Returns its job's id, or ``None`` if the tick was skipped as any other would have been.
    """
    return run_unless_changed(name, None, actor=actor, reason=reason)


def run_unless_changed(name: str, seen_job: int | None, *, actor: Actor, reason: str) -> int | None:
    """``seen_job`` is the last job as the caller saw it, or 0. So a repeated request is refused."""
    actor, reason = actor_name(actor), checked_reason(reason)
    with db.writing():
        schedule = _lock(name)
        if seen_job is not None and _has_run_by_hand_since(schedule, seen_job):
            raise ActionRefused("The schedule has been run by hand since that page was shown.")
        if (id := fire(schedule, db.now(), by_hand=True)) is not None:
            audit.add_entry("run_schedule", actor, [id], detail=f"“{name}”", reason=reason, moved=1)
    return id


def _has_run_by_hand_since(schedule: Schedule, job_id: int) -> bool:
    ticks = Tick.objects.filter(schedule=schedule, outcome=TickOutcome.ENQUEUED.value)
    return ticks.filter(by_hand=True, job_id__gt=job_id).exists()


def _lock(name: str) -> Schedule:
    name = checked_text(name, "A schedule's name", MAX_NAME_LENGTH, ActionRefused)
    try:
        schedule = lock_or_add(name)
    except (TypeError, ValueError):
        raise ActionRefused(
            f"The schedule “{name}” is invalid. The command check says why."
        ) from None
    if schedule is None:
        raise ActionRefused(f"No schedule is named “{name}”.")
    if schedule.removed_at:
        raise ActionRefused(f"The schedule “{name}” is no longer in the workers' code.")
    return schedule
