"""Batches, and the follow-ups of an attempt."""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import replace
from itertools import islice

from asgiref.sync import sync_to_async

from jobs.client.enqueue import checked_jobs, in_context, running_job_id
from jobs.core.fields import MAX_BATCH_NAME_LENGTH
from jobs.core.states import Callback
from jobs.core.tags import GivenTags, JobTags, checked_text
from jobs.store.prepared import FollowUp, PreparedBatch, PreparedJob

MAX_MEMBERS = 1_000_000
MAX_FOLLOW_UPS = 10_000
MAX_DEPTH = 20
# Members are read this many at a time, and each may be a megabyte.
AT_ONCE = 100

batch_sink: ContextVar[Callable[[PreparedBatch], int] | None] = ContextVar(
    "backwave_batch_sink", default=None
)
"""``testing.capture`` takes batches here, in place of the store."""


class Batch:
    """Jobs that are seen and mended as a whole, and what is to be enqueued after them.

    ``on_success`` is enqueued once every member has succeeded, and ``on_finish`` once none is
    unfinished. ``tags`` go on every member.
    """

    def __init__(
        self,
        name: str,
        jobs: Iterable[PreparedJob],
        *,
        on_success: PreparedJob | None = None,
        on_finish: PreparedJob | None = None,
        tags: GivenTags | None = None,
    ) -> None:
        self.name = checked_text(name, "A batch's name", MAX_BATCH_NAME_LENGTH, ValueError)
        self.tags = JobTags(tags or ())
        if not isinstance(jobs, Iterable):
            raise TypeError(f"A batch takes a list of prepared jobs, not {type(jobs).__name__}.")
        self._jobs, self._is_used = jobs, False
        given = {Callback.ON_SUCCESS: on_success, Callback.ON_FINISH: on_finish}
        self._callbacks = {n: _members([job], n)[0] for n, job in given.items() if job is not None}

    def enqueue(self) -> int:
        """Store it whole or not at all, in the caller's transaction, and return its id."""
        from jobs.store.batches import insert_batch  # It needs the models.

        batch, sink = self._prepare(None), batch_sink.get()
        return sink(batch) if sink else insert_batch(batch, running_job_id())

    async def aenqueue(self) -> int:
        return await sync_to_async(self.enqueue)()

    def _prepare(self, parent_id: int | None) -> PreparedBatch:
        if self._is_used and isinstance(self._jobs, Iterator):
            # It would be empty, and so succeed at once.
            raise ValueError("This batch's jobs came from an iterator, which has been used.")
        self._is_used = True
        jobs = self._complete([*self._callbacks.values()], parent_id)
        callbacks = dict(zip(self._callbacks, jobs, strict=True))
        return PreparedBatch(self.name, self._read(parent_id), callbacks, self.tags)

    def _read(self, parent_id: int | None) -> Iterator[PreparedJob]:
        given, count = iter(self._jobs), 0
        while jobs := _members(islice(given, AT_ONCE), "A batch"):
            if (count := count + len(jobs)) > MAX_MEMBERS:
                raise ValueError(f"A batch takes at most {MAX_MEMBERS:,} jobs.")
            yield from self._complete(jobs, parent_id)

    def _complete(self, jobs: list[PreparedJob], parent_id: int | None) -> list[PreparedJob]:
        tagged = [replace(job, tags=job.tags | self.tags) for job in jobs] if self.tags else jobs
        return in_context(tagged, parent_id)

    def __repr__(self) -> str:
        return f"<Batch {self.name!r}>"


class FollowUps:
    """What one attempt has given to ``then``."""

    def __init__(self, job_id: int, depth: int) -> None:
        self.items: list[FollowUp] = []
        self._job_id, self._depth, self._count = job_id, depth, 0

    def add(self, given: Iterable[PreparedJob | Batch]) -> None:
        """All of them, or none."""
        items, count = list[FollowUp](), self._count
        for each in given:
            if not isinstance(each, Batch):
                items += in_context(_members([each], "then()"), self._job_id)
                count += 1
            elif self._depth >= MAX_DEPTH:
                raise ValueError(f"Batches can be at most {MAX_DEPTH} deep.")
            else:
                batch = each._prepare(self._job_id)
                jobs = list(islice(batch.jobs, MAX_FOLLOW_UPS - count + 1))
                items.append(replace(batch, jobs=jobs))
                count += max(len(jobs), 1)
            if count > MAX_FOLLOW_UPS:
                raise ValueError(f"An attempt can have at most {MAX_FOLLOW_UPS:,} follow-up jobs.")
        self.items += items
        self._count = count


def _members(given: Iterable[object], taker: str) -> list[PreparedJob]:
    jobs = checked_jobs(given, taker)
    if any(job.key for job in jobs):
        raise ValueError(
            f"{taker} takes no unique or debounced job, since another job could stand in for it."
        )
    return jobs
