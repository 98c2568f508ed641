"""Storing batches and follow-ups."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from pyroaring import BitMap64

from jobs import db
from jobs.core.scope import unscoped
from jobs.core.states import BatchState, Callback
from jobs.core.tags import JobTags
from jobs.db import sql
from jobs.errors import UndecryptableData
from jobs.models import Job, StoredBatch
from jobs.store import actions, settling
from jobs.store.callbacks import dump_callback, dump_tags, load_tags
from jobs.store.insert import BATCH, refuse_if_erased, store_jobs
from jobs.store.prepared import FollowUp, PreparedBatch, PreparedJob
from jobs.store.statements import batches


class _Place(NamedTuple):
    """Where new jobs and batches go."""

    batch_id: int | None = None
    root_id: int | None = None
    depth: int = 0
    tags: JobTags = JobTags.EMPTY
    is_cancelled: bool = False
    callback: str | None = None

    def member(self, job: PreparedJob) -> PreparedJob:
        tags = job.tags | self.tags if self.tags else job.tags
        return replace(job, batch_id=self.batch_id, callback=self.callback, tags=tags)


def insert_batch(batch: PreparedBatch, parent_id: int | None) -> int:
    """Whole or not at all, and a part of its jobs at a time."""
    refuse_if_erased(parent_id)
    # The jobs may come from a generator, whose own reads stay in the caller's scope.
    with db.writing():
        return _insert(batch, _Place())


def insert_follow_ups(follow_ups: Mapping[int, Sequence[FollowUp]]) -> None:
    """By the id of a job that has succeeded in this transaction."""
    places, plain = _places_of(list(follow_ups)), list[tuple[PreparedJob, bool]]()
    for id, each in follow_ups.items():
        place = places.get(id, _Place())
        for found in each:
            if isinstance(found, PreparedBatch):
                _insert(found, place)
            else:
                plain.append((place.member(found), place.is_cancelled))
    ids = _store([job for job, _ in plain])
    _cancel([id for id, (_, is_cancelled) in zip(ids, plain, strict=True) if is_cancelled])


def _places_of(job_ids: list[int]) -> dict[int, _Place]:
    jobs = Job.objects.filter(id__in=job_ids).values_list("id", "batch_id", "callback")
    if not (ids := {batch_id for _, batch_id, _ in jobs if batch_id}):
        return {}
    # Against a cancel of the batch alone: other follow-ups and settling do not wait for this.
    sql.fetch_on_postgres(f"""SELECT FROM backwave_batch WHERE id = ANY (ARRAY(
        SELECT coalesce(root_id, id) FROM backwave_batch
        WHERE {sql.among_ids("id", BitMap64(ids))})) ORDER BY id FOR KEY SHARE""")
    stored = StoredBatch.objects.in_bulk(ids)
    return {
        id: _Place(
            *(batch.id, batch.root_id or batch.id, batch.depth, load_tags(batch.tags)),
            is_cancelled=batch.is_cancelled and callback != Callback.ON_FINISH,
            callback=callback,
        )
        for id, batch_id, callback in jobs
        if (batch := stored.get(batch_id))
    }


def _insert(batch: PreparedBatch, around: _Place) -> int:
    callbacks, tags = batch.callbacks.items(), batch.tags | around.tags
    parts = batches(batch.jobs, BATCH, lambda job: len(job.payload))
    jobs = next(parts, [])
    with unscoped():
        row = StoredBatch.objects.create(
            name=batch.name,
            parent_id=around.batch_id,
            root_id=around.root_id,
            depth=around.depth + 1,
            callback=around.callback,
            tags=dump_tags(tags),
            is_empty=not (jobs or callbacks),
            enqueued_at=db.now(),
            state=BatchState.RUNNING.value,
            is_cancelled=around.is_cancelled,
            callbacks={name.value: dump_callback(around.member(job)) for name, job in callbacks},
            **{f"_{name}": job.payload for name, job in callbacks},
        )
    inside, has_work = _Place(row.id, tags=around.tags), bool(jobs) and not around.is_cancelled
    while jobs:
        ids = _store([*map(inside.member, jobs)])
        _cancel(ids if around.is_cancelled else [])
        jobs = next(parts, [])
    if not has_work:
        # Nobody else sees it yet. The batch around it is left to whoever has that one's lock.
        with unscoped():
            settling.settle([row.id], outwards=False)
    return row.id


def _store(jobs: list[PreparedJob]) -> list[int]:
    try:
        return store_jobs(jobs)
    except UndecryptableData:
        # Without the secret for limits' keys, the success that these follow must still be written.
        return store_jobs([replace(job, limited=None) for job in jobs])


def _cancel(ids: list[int]) -> None:
    if ids:
        actions.cancel(ids, db.now())
