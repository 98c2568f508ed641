"""Pausing and resuming a queue, a job type or a fair key."""

import json
from collections.abc import Collection

from jobs import db
from jobs.client.options import checked_fair_key
from jobs.core.fields import FACETS
from jobs.core.states import Engine
from jobs.core.tags import checked_text
from jobs.db import sql
from jobs.operations import audit
from jobs.operations.values import UNNAMED, ActionRefused, Actor, actor_name, checked_reason
from jobs.store import actions

RECENT_JOBS = 1000
NOUNS = {"queue": "queue", "wire_name": "type", "fair_key": "key"}
"""What can be paused: a job's column, and its word in the names of functions and audit entries."""
TITLES = {"queue": "queue", "wire_name": "job type", "fair_key": "fair key"}


def pause_queue(name: str, *, actor: Actor = UNNAMED, reason: str = "") -> bool:
    """Stop workers from claiming the queue's jobs. Returns whether that changed anything."""
    return set_paused("queue", name, paused=True, actor=actor, reason=reason)


def resume_queue(name: str, *, actor: Actor = UNNAMED, reason: str = "") -> bool:
    """Undo a pause. Returns whether that changed anything."""
    return set_paused("queue", name, paused=False, actor=actor, reason=reason)


def pause_type(wire_name: str, *, actor: Actor = UNNAMED, reason: str = "") -> bool:
    return set_paused("wire_name", wire_name, paused=True, actor=actor, reason=reason)


def resume_type(wire_name: str, *, actor: Actor = UNNAMED, reason: str = "") -> bool:
    return set_paused("wire_name", wire_name, paused=False, actor=actor, reason=reason)


def pause_key(fair_key: str | int, *, actor: Actor = UNNAMED, reason: str = "") -> bool:
    return set_paused("fair_key", fair_key, paused=True, actor=actor, reason=reason)


def resume_key(fair_key: str | int, *, actor: Actor = UNNAMED, reason: str = "") -> bool:
    return set_paused("fair_key", fair_key, paused=False, actor=actor, reason=reason)


def set_paused(field: str, value: str | int, *, paused: bool, actor: Actor, reason: str) -> bool:
    name, actor, reason = checked_name(field, value), actor_name(actor), checked_reason(reason)
    if paused and (problem := pause_refusals([name], field).get(name)):
        raise ActionRefused(problem)
    with db.writing():
        changed = actions.pause(field, name, db.now()) if paused else actions.resume(field, name)
        if changed:
            action = f"{'pause' if paused else 'resume'}_{NOUNS[field]}"
            subject = {"queue" if field == "queue" else "detail": name}
            audit.add_entry(action, actor, (), reason=reason, **subject)
    return changed


def pause_refusal(queue: str) -> str | None:
    """Why a pause would have no effect, or ``None``. Only Backwave's workers obey one."""
    return pause_refusals([checked_name("queue", queue)]).get(queue)


def pause_refusals(names: Collection[str], field: str = "queue") -> dict[str, str]:
    """The refusal of each that has one, from one query. Celery's jobs have no fair key."""
    if field == "fair_key":
        return {}
    is_named = sql.equal_in_index_order(field, "names.value")
    newest = f"SELECT engine FROM backwave_job WHERE {is_named} ORDER BY {field} DESC, id DESC"
    found = sql.fetch(
        f"""
        SELECT names.value, ({newest} LIMIT 1), (
            SELECT 1 FROM ({newest} LIMIT {RECENT_JOBS}) AS recent WHERE engine = %s LIMIT 1
        ) FROM {sql.text_table()} AS names
        """,
        [Engine.BACKWAVE.value, json.dumps([*names])],
    )
    return {
        name: f"{engine.title()} runs this {NOUNS[field]}'s jobs, "
        "and its workers do not heed a pause."
        for name, engine, has_ours in found
        if engine and not has_ours
    }


def checked_name(field: str, name: str | int) -> str:
    if field == "fair_key":
        return checked_fair_key(name, ActionRefused)
    what = "A queue's name" if field == "queue" else "A wire name"
    return checked_text(name, what, FACETS[field].max_length, ActionRefused)
