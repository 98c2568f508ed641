"""Which jobs each action moves: in SQL for a query, and in words for one job."""

from datetime import UTC, datetime

from django.db.models import Q

from jobs.core.lifecycle import MOVES_BY_QUERY, Action, state_refusal
from jobs.core.states import JobState
from jobs.monitor.values import JobSnapshot
from jobs.operations.engines import engine_refusal

GONE = "The job does not exist."
CHANGED = "The job has changed since it was chosen."
KEY_TAKEN = "Another job has this job's unique key."
NOT_INCLUDED = "The job's state was {state}, and such jobs were not included."


def refusal(action: Action, job: JobSnapshot) -> str | None:
    """Why the action does not apply to this job when it is chosen by id, or ``None``."""
    action = Action(action)
    return state_refusal(action, job, datetime.now(UTC)) or engine_refusal(action, job)


def movable(action: Action, now: datetime) -> Q:
    """``lifecycle.state_refusal`` in SQL, for the jobs that a filter chooses."""
    states = Q(state__in=[state.value for state in MOVES_BY_QUERY[action]])
    if action is Action.CANCEL:
        return states & ~Q(state=JobState.RUNNING.value, cancel_requested=True)
    if action is Action.RUN_NOW:
        return states & Q(due_at__gt=now, held_since=None)
    return states
