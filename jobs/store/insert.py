"""Inserting jobs with their tags."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from jobs import db
from jobs.core.scope import unscoped
from jobs.errors import Cancelled
from jobs.store import get_store, hooks, unique
from jobs.store.prepared import PreparedJob
from jobs.store.statements import Statement, batches

BATCH = 2000

_IS_ERASED = Statement.shared("SELECT 1 FROM backwave_erasure WHERE job_id = %(id)s")


def insert_jobs(jobs: Sequence[PreparedJob]) -> list[int]:
    """Insert all of the jobs or none. New ids rise in the order given.

    A job whose unique key is taken is left out, and gets the id of the job that has the key.
    """
    refuse_if_erased(jobs[0].parent_id if jobs else None)
    return store_jobs(jobs)


def refuse_if_erased(parent_id: int | None) -> None:
    if parent_id and get_store().run(_IS_ERASED.once(id=parent_id))[0]:
        raise Cancelled


def store_jobs(jobs: Sequence[PreparedJob]) -> list[int]:
    """``insert_jobs``, whatever has become of their parent."""
    if not any(job.unique or job.limited or job.debounce for job in jobs):
        return _insert(jobs)
    from jobs.store.debounce import insert_or_join  # These need the models.
    from jobs.store.secret import protector

    with unscoped(), db.writing():
        protect = protector()
        insert = partial(unique.insert_once, insert=_insert)
        return insert_or_join([_protected(job, protect) for job in jobs], insert)


def _protected(job: PreparedJob, protect: Callable[[str], str]) -> PreparedJob:
    return replace(
        job,
        unique=job.unique and job.unique._replace(digest=protect(job.unique.digest)),
        debounce=job.debounce and job.debounce._replace(digest=protect(job.debounce.digest)),
        limited=job.limited and job.limited._replace(key=protect(job.limited.key)),
    )


def _insert(jobs: Sequence[PreparedJob]) -> list[int]:
    for hook in hooks.before_insert:
        jobs = hook(jobs)
    return get_store().insert(list(batches(jobs, BATCH, lambda job: len(job.payload))))
