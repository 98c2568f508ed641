"""Pausing and resuming queues."""

from jobs import db
from jobs.models import Job
from jobs.operations import audit
from jobs.operations.values import UNNAMED, ActionRefused, Actor, actor_name, checked_reason
from jobs.query import MAX_QUEUE_LENGTH, Engine
from jobs.store import actions
from jobs.tags import checked_text

RECENT_JOBS = 1000


def pause_queue(name: str, *, actor: Actor = UNNAMED, reason: str = "") -> bool:
    """Stop workers from claiming the queue's jobs. Returns whether that changed anything."""
    name, actor, reason = _checked_name(name), actor_name(actor), checked_reason(reason)
    if problem := pause_refusal(name):
        raise ActionRefused(problem)
    with db.writing():
        if changed := actions.pause(name, db.now()):
            audit.add_entry("pause_queue", actor, queue=name, reason=reason)
    return changed


def resume_queue(name: str, *, actor: Actor = UNNAMED, reason: str = "") -> bool:
    """Undo a pause. Returns whether that changed anything."""
    name, actor, reason = _checked_name(name), actor_name(actor), checked_reason(reason)
    with db.writing():
        if changed := actions.resume(name):
            audit.add_entry("resume_queue", actor, queue=name, reason=reason)
    return changed


def pause_refusal(queue: str) -> str | None:
    """Why a pause would have no effect, or ``None``. Only Backwave's workers obey one."""
    recent = Job.objects.filter(queue=_checked_name(queue)).order_by("-id").values("id")
    jobs = Job.objects.filter(id__in=recent[:RECENT_JOBS])
    engines = set(jobs.values_list("engine", flat=True).distinct())
    if not engines or Engine.BACKWAVE in engines:
        return None
    return f"{min(engines).title()} runs this queue's jobs, and its workers do not heed a pause."


def _checked_name(name: str) -> str:
    return checked_text(name, "A queue's name", MAX_QUEUE_LENGTH, ActionRefused)
