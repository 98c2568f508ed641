"""Ending the jobs that reach their deadline while they wait."""

from django.db.models import F

from jobs import db
from jobs.core.lifecycle import EXPIRED
from jobs.core.states import JobState
from jobs.models import Attempt, Job
from jobs.models.job import IS_SCHEDULED

BATCH = 2000


def expire_jobs() -> dict[int, JobState]:
    """One batch. A job that has failed dies of that failure, and any other is cancelled."""
    now = db.now()
    late = Job.objects.filter(IS_SCHEDULED, deadline__lte=now).order_by("deadline")
    if not late.values("id")[:1]:
        return {}
    changed: dict[int, JobState] = {}
    with db.writing_batch():
        locked = late.select_for_update(skip_locked=True, no_key=True)
        errors = dict(locked.values_list("id", "error_type")[:BATCH])
        dead = [id for id, error_type in errors.items() if error_type]
        for ids, state, error_type in [
            (dead, JobState.DEAD_LETTERED, F("error_type")),
            (errors.keys() - dead, JobState.CANCELLED, EXPIRED),
        ]:
            Job.objects.filter(id__in=ids).update(
                state=state.value, error_type=error_type, finished_at=now, retrying=False
            )
            changed.update(dict.fromkeys(ids, state))
        # Alerts and charts count a dead letter at the time of the attempt that made it.
        failures = Attempt.objects.filter(job__in=dead, failed_at__isnull=False).order_by("number")
        latest = dict(failures.values_list("job", "id")).values()
        Attempt.objects.filter(id__in=latest).update(dead_lettered=True, failed_at=now)
    return changed
