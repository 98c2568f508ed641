"""Which jobs an operator's action applies to, and what it changes."""

from datetime import datetime
from enum import StrEnum
from typing import Any, NamedTuple, Protocol

from jobs.core.states import JobState, Wait


class Action(StrEnum):
    REQUEUE = "requeue"
    CANCEL = "cancel"
    RUN_NOW = "run_now"
    ERASE = "erase"


MOVES_BY_QUERY = {
    Action.REQUEUE: (JobState.DEAD_LETTERED, JobState.CANCELLED),
    Action.RUN_NOW: (JobState.SCHEDULED,),
    Action.CANCEL: (JobState.SCHEDULED, JobState.RUNNING, JobState.DEAD_LETTERED),
    Action.ERASE: tuple(JobState),
}
"""The states that each action moves when a filter chooses the jobs."""

MOVES_BY_ID = MOVES_BY_QUERY | {
    Action.REQUEUE: (*MOVES_BY_QUERY[Action.REQUEUE], JobState.SUCCEEDED)
}
"""Work that succeeded is repeated only for someone who names the job."""

NEEDS_CONSENT = dict.fromkeys(Action, tuple[JobState, ...]()) | {
    Action.REQUEUE: (JobState.SUCCEEDED, JobState.CANCELLED)
}
"""The dashboard moves such jobs in bulk only if the operator includes them on purpose."""

_WRONG_STATE = {
    Action.REQUEUE: "The job has not finished.",
    Action.CANCEL: "The job has already succeeded or been cancelled.",
    Action.RUN_NOW: "The job is not scheduled.",
}


class HasStatus(Protocol):
    @property
    def state(self) -> str: ...
    @property
    def attempts(self) -> int: ...
    @property
    def due_at(self) -> datetime: ...
    @property
    def finished_at(self) -> datetime | None: ...
    @property
    def cancel_requested(self) -> bool: ...
    @property
    def held(self) -> bool: ...


class Seen(NamedTuple):
    """A job as it was when someone chose it for an action. ``None`` accepts anything."""

    state: str | None = None
    attempts: int | None = None
    time: datetime | None = None
    """When it finished or, until then, when it is due.

    A job that is requeued and cancelled again, or the reverse, comes back to the same state and
    attempt number. Each of those steps sets a new time, in every release and for every engine.
    """

    @classmethod
    def of(cls, job: HasStatus) -> "Seen":
        return cls(job.state, job.attempts, job.finished_at or job.due_at)

    def matches(self, job: HasStatus) -> bool:
        return all(then in (None, now) for then, now in zip(self, self.of(job), strict=True))


def state_refusal(action: Action, job: HasStatus, now: datetime) -> str | None:
    """Why the action does not move this job when it is chosen by id, or ``None``."""
    if job.state not in MOVES_BY_ID[action]:
        return _WRONG_STATE[action]
    if action is Action.CANCEL and job.state == JobState.RUNNING and job.cancel_requested:
        return "The job has already been asked to stop."
    if action is Action.RUN_NOW and job.held:
        return "The job is already due, and waits for a limit or an earlier job."
    if action is Action.RUN_NOW and job.due_at <= now:
        return "The job is already due."
    return None


def requeue_changes(due_at: object, max_attempts: object) -> dict[str, Any]:
    """The columns that a requeue sets. The arguments may be SQL expressions."""
    return {
        "state": JobState.SCHEDULED.value,
        "due_at": due_at,
        "finished_at": None,
        "budget": max_attempts,
        "retrying": False,
        "lease_expires_at": None,
        "cancel_requested": False,
        "isolate": None,
        "worker_losses": None,
        "run_alone": False,
        "grace_until": None,
        "waits_for": Wait.TIME.value,
        "deadline": None,
        "freed_at": None,
    }


def cancel_changes(now: datetime, *, is_running: bool) -> dict[str, Any]:
    """The columns that a cancel sets. A running job is only asked to stop: its worker ends it."""
    if is_running:
        return {"cancel_requested": True}
    return {"state": JobState.CANCELLED.value, "finished_at": now, "retrying": False}
