"""Which jobs each action moves: in SQL for a query, and in words for one job."""

from datetime import UTC, datetime

from django.db.models import Q

from jobs.monitor.snapshots import JobSnapshot
from jobs.operations.engines import engine_refusal
from jobs.operations.values import Action
from jobs.query import JobState
from jobs.store.actions import JobStatus

GONE = "The job does not exist."
CHANGED = "The job has changed since it was chosen."

_MOVES = {
    Action.REQUEUE: (JobState.DEAD_LETTERED, JobState.CANCELLED, JobState.SUCCEEDED),
    Action.CANCEL: (JobState.SCHEDULED, JobState.RUNNING, JobState.DEAD_LETTERED),
    Action.RUN_NOW: (JobState.SCHEDULED,),
}
_WRONG_STATE = {
    Action.REQUEUE: "The job has not finished.",
    Action.CANCEL: "The job has already succeeded or been cancelled.",
    Action.RUN_NOW: "The job is not scheduled.",
}


def refusal(action: Action, job: JobSnapshot) -> str | None:
    """Why the action does not apply to this job when it is chosen by id, or ``None``."""
    action = Action(action)
    return state_refusal(action, job, datetime.now(UTC)) or engine_refusal(action, job)


def state_refusal(action: Action, job: JobSnapshot | JobStatus, now: datetime) -> str | None:
    if job.state not in _MOVES[action]:
        return _WRONG_STATE[action]
    if action is Action.CANCEL and job.state == JobState.RUNNING and job.cancel_requested:
        return "The job has already been asked to stop."
    if action is Action.RUN_NOW and job.due_at <= now:
        return "The job is already due."
    return None


def movable(action: Action, now: datetime) -> Q:
    """``state_refusal`` for a query, which must never run finished work a second time."""
    states = Q(state__in=[s.value for s in _MOVES[action] if s is not JobState.SUCCEEDED])
    if action is Action.CANCEL:
        return states & ~Q(state=JobState.RUNNING.value, cancel_requested=True)
    if action is Action.RUN_NOW:
        return states & Q(due_at__gt=now)
    return states
