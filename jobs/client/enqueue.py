"""Storing prepared jobs."""

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import replace

from asgiref.sync import sync_to_async

from jobs.client.ambient import ambient_fair_key, ambient_tags
from jobs.client.context import current_job
from jobs.store.insert import insert_jobs
from jobs.store.prepared import PreparedJob

__all__ = ["PreparedJob", "aenqueue_many", "enqueue_many"]

job_sink: ContextVar[Callable[[Sequence[PreparedJob]], list[int]]] = ContextVar(
    "backwave_job_sink", default=insert_jobs
)
"""Takes the enqueued jobs and returns their ids. ``testing.capture`` replaces it."""


def enqueue_many(prepared: Iterable[PreparedJob]) -> list[int]:
    """Store all of the jobs or none, in the caller's transaction. Returns their ids in order.

    A job whose unique key is taken is not stored, and gets the id of the job that has the key.
    """
    jobs = list(prepared)
    for job in jobs:
        if not isinstance(job, PreparedJob):
            raise TypeError(
                f"enqueue_many takes what a job type's prepare() returns, not {type(job).__name__}."
            )
    if ambient := ambient_tags():
        jobs = [replace(job, tags=job.tags.overriding(ambient)) for job in jobs]
    if key := ambient_fair_key():
        jobs = [replace(job, order=job.order.under(key)) for job in jobs]
    if (parent := current_job()) and parent.job_id:
        jobs = [replace(job, parent_id=parent.job_id) for job in jobs]
    return job_sink.get()(jobs)


async def aenqueue_many(prepared: Iterable[PreparedJob]) -> list[int]:
    return await sync_to_async(enqueue_many)(prepared)
