"""Storing prepared jobs."""

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import replace

from asgiref.sync import sync_to_async

from jobs.client.ambient import ambient_fair_key, ambient_tags
from jobs.client.current import current_job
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
    return job_sink.get()(in_context(checked_jobs(prepared, "enqueue_many")))


def checked_jobs(given: Iterable[object], taker: str) -> list[PreparedJob]:
    jobs = []
    for job in given:
        if not isinstance(job, PreparedJob):
            raise TypeError(
                f"{taker} takes what a job type's prepare() returns, not {type(job).__name__}."
            )
        jobs.append(job)
    return jobs


def in_context(jobs: list[PreparedJob], parent_id: int | None = None) -> list[PreparedJob]:
    """With the tags, the fair key and the parent of where they are enqueued."""
    if ambient := ambient_tags():
        jobs = [replace(job, tags=job.tags.overriding(ambient)) for job in jobs]
    if key := ambient_fair_key():
        jobs = [replace(job, order=job.order.under(key)) for job in jobs]
    if parent_id := parent_id or running_job_id():
        jobs = [replace(job, parent_id=parent_id) for job in jobs]
    return jobs


def running_job_id() -> int | None:
    parent = current_job()
    return parent.job_id or None if parent else None


async def aenqueue_many(prepared: Iterable[PreparedJob]) -> list[int]:
    return await sync_to_async(enqueue_many)(prepared)
