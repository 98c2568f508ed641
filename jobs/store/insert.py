"""Inserting jobs with their tags."""

from collections.abc import Sequence

from jobs.store import get_store, hooks, unique
from jobs.store.prepared import PreparedJob
from jobs.store.statements import batches

BATCH = 2000


def insert_jobs(jobs: Sequence[PreparedJob]) -> list[int]:
    """Insert all of the jobs or none. New ids rise in the order given.

    A job whose unique key is taken is left out, and gets the id of the job that has the key.
    """
    return unique.insert_once(jobs, _insert) if any(job.unique for job in jobs) else _insert(jobs)


def _insert(jobs: Sequence[PreparedJob]) -> list[int]:
    for hook in hooks.before_insert:
        jobs = hook(jobs)
    return get_store().insert(list(batches(jobs, BATCH, lambda job: len(job.payload))))
