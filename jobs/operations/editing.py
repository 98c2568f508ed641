"""Replacing a dead letter with a copy that has other arguments."""

from collections.abc import Mapping, Sequence
from datetime import timedelta

from jobs import db
from jobs.client import registry
from jobs.client.edited_arguments import encode_edited
from jobs.codec.encoding import Payload, decode_payload
from jobs.core.lifecycle import Seen
from jobs.core.states import Engine, JobState
from jobs.errors import InvalidPayload, UndecryptableData
from jobs.models import Job
from jobs.monitor.audit import REQUEUE_EDITED
from jobs.monitor.listing import checked_id, get_job
from jobs.monitor.values import JobSnapshot
from jobs.operations import audit
from jobs.operations.rules import CHANGED, GONE, KEY_TAKEN
from jobs.operations.values import UNNAMED, ActionRefused, Actor, actor_name, checked_reason
from jobs.store import actions
from jobs.store.insert import insert_jobs
from jobs.store.prepared import PreparedJob


def requeue_edited(
    id: int,
    *,
    args: Sequence[object],
    kwargs: Mapping[str, object],
    actor: Actor = UNNAMED,
    reason: str = "",
) -> int:
    """Cancel a dead letter, enqueue a copy with these arguments, and return the copy's id."""
    return replace_job(id, Seen(), args, kwargs, actor=actor, reason=reason)


def edit_refusal(job: JobSnapshot) -> str | None:
    if job.engine != Engine.BACKWAVE:
        return f"The arguments of a {job.engine.title()} task cannot be edited."
    if job.state != JobState.DEAD_LETTERED:
        return f"Only a dead letter can be edited, and this job's state is {job.state}."
    return None


def replace_job(
    id: int,
    seen: Seen,
    args: Sequence[object],
    kwargs: Mapping[str, object],
    *,
    actor: Actor,
    reason: str,
) -> int:
    """It is refused if the job is no longer as it was ``seen``."""
    if not isinstance(args, list | tuple):
        raise TypeError(f"args must be a list or a tuple, not {type(args).__name__}.")
    if not (isinstance(kwargs, Mapping) and all(isinstance(name, str) for name in kwargs)):
        raise TypeError("kwargs must be a mapping whose keys are strings.")
    actor, reason = actor_name(actor), checked_reason(reason)
    # Before the lock, since finding a task's handler may import its module.
    payload = _payload(_editable(checked_id(id), seen), args, dict(kwargs))
    with db.writing():
        actions.lock([id], wait=True)
        job = _editable(id, seen)
        if actions.take_unique_keys([id]):
            raise ActionRefused(KEY_TAKEN)
        copy = PreparedJob(
            wire_name=job.wire_name,
            queue=job.queue,
            run_after=timedelta(0),
            max_attempts=job.max_attempts,
            tags=job.tags,
            payload=payload,
            parent_id=id,
            tick=job.tick,
        )
        (copy_id,) = insert_jobs([copy])
        actions.pass_on_unique_key(id, copy_id)
        actions.cancel([id], db.now())
        detail = f"Job #{copy_id} replaces job #{id}."
        audit.add_entry(REQUEUE_EDITED, actor, [id, copy_id], reason=reason, moved=2, detail=detail)
    return copy_id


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
