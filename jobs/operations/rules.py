"""Which jobs each action moves: in SQL for a query, and in words for one job."""

from collections.abc import Collection
from datetime import UTC, datetime

from django.db.models import F, Q

from jobs.core.actions import MOVES_BY_QUERY, Action, state_refusal
from jobs.core.scope import unscoped
from jobs.core.states import JobState
from jobs.models import AuditedJob, Job
from jobs.models.job import IS_NOT_HELD
from jobs.monitor.audit import REQUEUE_EDITED
from jobs.monitor.values import JobSnapshot
from jobs.operations.engines import engine_refusal

GONE = "The job does not exist."
CHANGED = "The job has changed since it was chosen."
KEY_TAKEN = (
    "Another job has this job's unique key, is its schedule's one unfinished job, "
    "or has followed it under its debounce key."
)
REPLACED = "An edited copy has replaced the job. Its audit entry names the copy."
NOT_INCLUDED = "The job's state was {state}, and such jobs were not included."


@unscoped()
def refusal(action: Action, job: JobSnapshot) -> str | None:
    """Why the action does not apply to this job when it is chosen by id, or ``None``."""
    action = Action(action)
    if action is Action.REQUEUE and job.state is JobState.CANCELLED and find_replaced([job.id]):
        return REPLACED
    return state_refusal(action, job, datetime.now(UTC)) or engine_refusal(action, job)


def find_replaced(ids: Collection[int]) -> set[int]:
    return set(Job.objects.filter(_is_replaced(), id__in=ids).values_list("id", flat=True))


def _is_replaced() -> Q:
    """Stored from when an edit cancelled its job and made a copy, which has a higher id."""
    edits = AuditedJob.objects.filter(audit__action=REQUEUE_EDITED, audit__moved=2)
    originals = edits.filter(audit__jobs__job_id__gt=F("job_id")).values("job_id")
    return Q(state=JobState.CANCELLED.value, id__in=originals)


def movable(action: Action, now: datetime) -> Q:
    """``state_refusal`` in SQL, for the jobs that a filter chooses."""
    states = Q(state__in=[state.value for state in MOVES_BY_QUERY[action]])
    if action is Action.CANCEL:
        return states & ~Q(state=JobState.RUNNING.value, cancel_requested=True)
    if action is Action.RUN_NOW:
        return states & Q(IS_NOT_HELD, due_at__gt=now)
    return Q() if action is Action.ERASE else states & ~_is_replaced()
