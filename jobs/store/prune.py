"""Deleting finished jobs, with their attempts and tags."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta

from django.db.models import Q, QuerySet

from jobs import db
from jobs.models import Job
from jobs.query import FINISHED_STATES, JobState
from jobs.store import failures

BATCH = 500

_EARLIEST_TIME = datetime(1, 1, 2, tzinfo=UTC)


def expired(state: JobState, age: timedelta) -> QuerySet[Job]:
    """The jobs that finished in ``state`` more than ``age`` ago."""
    if state not in FINISHED_STATES:
        raise ValueError(f"Jobs that are {state} are never pruned.")
    now = db.now()
    return Job.objects.filter(
        state=state.value, finished_at__lt=now - min(age, now - _EARLIEST_TIME)
    )


def prune(ages: Mapping[JobState, timedelta]) -> Iterator[tuple[JobState, int]]:
    """Delete the oldest first. Each step commits one batch, and yields its state and size."""
    for state, age in ages.items():
        jobs = expired(state, age)
        after_last_page = Q()
        while page := list(
            jobs.filter(after_last_page)
            .order_by("finished_at", "id")
            .values_list("finished_at", "id")[:BATCH]
        ):
            yield state, _delete(jobs.filter(id__in=[id for _, id in page]))
            moment, id = page[-1]
            after_last_page = Q(finished_at__gte=moment) & ~Q(finished_at=moment, id__lte=id)
    if ages:
        failures.forget_oldest()


def _delete(jobs: QuerySet[Job]) -> int:
    with db.writing_batch():
        # The lock checks the state again, so a job that was requeued a moment ago stays.
        ids = list(jobs.select_for_update(skip_locked=True).values_list("id", flat=True))
        failures.save_times(ids)
        _, deleted = Job.objects.filter(id__in=ids).only("id").delete()
    return deleted.get(Job._meta.label, 0)
