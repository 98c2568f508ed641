"""Requeueing a dead letter with other arguments."""

from collections.abc import Mapping, Sequence

from jobs import db
from jobs.client import registry
from jobs.client.edited_arguments import encode_edited
from jobs.codec.encoding import Payload, decode_payload
from jobs.core.actions import Action, Seen
from jobs.core.states import Engine, JobState
from jobs.db import sql
from jobs.errors import InvalidPayload, UndecryptableData
from jobs.models import Job
from jobs.monitor.audit import REQUEUE_EDITED
from jobs.monitor.listing import checked_id, get_job
from jobs.monitor.values import JobSnapshot
from jobs.operations import audit, moving
from jobs.operations.rules import CHANGED, GONE
from jobs.operations.values import UNNAMED, ActionRefused, Actor, actor_name, checked_reason
from jobs.store import actions


def requeue_edited(
    id: int,
    *,
    args: Sequence[object],
    kwargs: Mapping[str, object],
    actor: Actor = UNNAMED,
    reason: str = "",
) -> int:
    """Give a dead letter these arguments, requeue it, and return its id."""
    edit_job(id, Seen(), args, kwargs, actor=actor, reason=reason)
    return id


def edit_refusal(job: JobSnapshot) -> str | None:
    if job.engine != Engine.BACKWAVE:
        return f"The arguments of a {job.engine.title()} task cannot be edited."
    if job.state != JobState.DEAD_LETTERED:
        return f"Only a dead letter can be edited, and this job's state is {job.state}."
    return None


def edit_job(
    id: int,
    seen: Seen,
    args: Sequence[object],
    kwargs: Mapping[str, object],
    *,
    actor: Actor,
    reason: str,
) -> None:
    """It is refused if the job is no longer as it was ``seen``."""
    sql.require_no_scope()
    if not isinstance(args, list | tuple):
        raise TypeError(f"args must be a list or a tuple, not {type(args).__name__}.")
    if not (isinstance(kwargs, Mapping) and all(isinstance(name, str) for name in kwargs)):
        raise TypeError("kwargs must be a mapping whose keys are strings.")
    actor, reason = actor_name(actor), checked_reason(reason)
    # Before the lock, since finding a task's handler may import its module.
    payload = _payload(_editable(checked_id(id), seen), args, dict(kwargs))
    with db.writing():
        actions.lock([id], wait=True)
        _editable(id, seen)
        if skipped := moving.move(Action.REQUEUE, {id: seen}, {}, wait=True).skipped:
            raise ActionRefused(skipped[id])
        actions.replace_payload(id, payload)
        audit.add_entry(REQUEUE_EDITED, actor, [id], reason=reason, moved=1)


def _editable(id: int, seen: Seen) -> JobSnapshot:
    if not (job := get_job(id)):
        raise ActionRefused(GONE)
    if refusal := edit_refusal(job):
        raise ActionRefused(refusal)
    if not seen.matches(job):
        raise ActionRefused(CHANGED)
    return job


def _payload(job: JobSnapshot, args: Sequence[object], kwargs: Mapping[str, object]) -> str:
    stored = Job.objects.filter(id=job.id).values_list("_payload", flat=True).first()
    try:
        original = decode_payload(stored or "")
    except UndecryptableData:
        original = Payload([], {}, (), {})
    try:
        return encode_edited(registry.find(job.wire_name), original, args, kwargs)
    except InvalidPayload as error:
        raise ActionRefused(str(error)) from None
