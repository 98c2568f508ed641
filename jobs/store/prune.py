"""Deleting finished jobs, with their attempts and tags."""

from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import cast

from django.db.models import Q, QuerySet

from jobs import db
from jobs.core.states import FINISHED_STATES, BatchState, JobState
from jobs.models import Job, PrunedUntil, StoredBatch, UniqueKey
from jobs.store import failures, leaving, settling

BATCH = 500

_EARLIEST_TIME = datetime(1, 1, 2, tzinfo=UTC)


def expired(state: JobState, age: timedelta) -> QuerySet[Job]:
    """The jobs that finished in ``state`` more than ``age`` ago."""
    if state not in FINISHED_STATES:
        raise ValueError(f"Jobs that are {state} are never pruned.")
    return Job.objects.filter(state=state.value, finished_at__lt=_ago(age))


def _ago(age: timedelta) -> datetime:
    now = db.now()
    return now - min(age, now - _EARLIEST_TIME)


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
            moment, id = page[-1]
            _note_pruned(state, cast(datetime, moment) + timedelta.resolution)
            yield state, _delete(jobs.filter(id__in=[id for _, id in page]))
            after_last_page = Q(finished_at__gte=moment) & ~Q(finished_at=moment, id__lte=id)
        while _forget_unique_keys() or (state is JobState.SUCCEEDED and _forget_empty_batches(age)):
            yield state, 0
    if ages:
        failures.forget_oldest()


def _note_pruned(state: JobState, time: datetime) -> None:
    with db.writing():
        PrunedUntil.objects.bulk_create([PrunedUntil(state.value, time)], ignore_conflicts=True)
        PrunedUntil.objects.filter(state=state.value, time__lt=time).update(time=time)


def _delete(jobs: QuerySet[Job]) -> int:
    with db.writing_batch():
        # The lock checks the state again, so a job that was requeued a moment ago stays.
        ids = list(jobs.select_for_update(skip_locked=True).values_list("id", flat=True))
        leaving.leave(ids, is_erasure=False)
        return delete_jobs(ids)


def delete_jobs(ids: Collection[int]) -> int:
    """With all that is stored of them. The caller has locked them."""
    if not ids:
        return 0
    failures.save_times(ids)
    _mark_unique_keys(ids)
    _, deleted = Job.objects.filter(id__in=ids).only("id").delete()
    return deleted.get(Job._meta.label, 0)


def _mark_unique_keys(job_ids: Collection[int]) -> None:
    """A key outlives its job until its ``unique_for`` is over."""
    digests = Job.objects.filter(id__in=job_ids, unique_key__isnull=False).values("unique_key")
    if keys := _lock(UniqueKey.objects.filter(digest__in=digests, job_id__in=job_ids)):
        UniqueKey.objects.filter(digest__in=keys).update(is_pruned=True)


def _forget_unique_keys() -> bool:
    over = UniqueKey.objects.filter(is_pruned=True, taken_until__lte=db.now())
    if not over.exists():
        return False
    with db.writing_batch():
        return bool(UniqueKey.objects.filter(digest__in=_lock(over)).delete()[0])


def _forget_empty_batches(age: timedelta) -> bool:
    """One that never had a member has no last member to go with."""
    old = StoredBatch.objects.filter(is_empty=True, finished_at__lt=_ago(age))
    ids = list(old.exclude(state=BatchState.RUNNING.value).values_list("id", flat=True)[:BATCH])
    if ids:
        with db.writing_batch():
            settling.lock(ids)
            leaving.delete_deserted(ids)
    return bool(ids)


def _lock(keys: QuerySet[UniqueKey]) -> list[str]:
    """A key that is locked already is about to get another job."""
    return list(keys.select_for_update(skip_locked=True).values_list("digest", flat=True)[:BATCH])
