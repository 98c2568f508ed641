"""Pausing and resuming queues."""

import json
from collections.abc import Collection

from jobs import db
from jobs.core.fields import MAX_QUEUE_LENGTH
from jobs.core.states import Engine
from jobs.core.tags import checked_text
from jobs.db import sql
from jobs.operations import audit
from jobs.operations.values import UNNAMED, ActionRefused, Actor, actor_name, checked_reason
from jobs.store import actions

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
    return pause_refusals([_checked_name(queue)]).get(queue)


def pause_refusals(queues: Collection[str]) -> dict[str, str]:
    """The refusal of each queue that has one, from one query."""
    in_queue = sql.equal_in_index_order("queue", "queues.value")
    newest = f"SELECT engine FROM backwave_job WHERE {in_queue} ORDER BY queue DESC, id DESC"
    found = sql.fetch(
        f"""
        SELECT queues.value, ({newest} LIMIT 1), (
            SELECT 1 FROM ({newest} LIMIT {RECENT_JOBS}) AS recent WHERE engine = %s LIMIT 1
        ) FROM {sql.text_table()} AS queues
        """,
        [Engine.BACKWAVE.value, json.dumps([*queues])],
    )
    return {
        queue: f"{engine.title()} runs this queue's jobs, and its workers do not heed a pause."
        for queue, engine, has_ours in found
        if engine and not has_ours
    }


def _checked_name(name: str) -> str:
    return checked_text(name, "A queue's name", MAX_QUEUE_LENGTH, ActionRefused)
