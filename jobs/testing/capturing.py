"""Seeing what code enqueues, without a database."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import count
from typing import Any

from jobs.client import registry
from jobs.client.arguments import restore_arguments
from jobs.client.batch import batch_sink
from jobs.client.enqueue import PreparedJob, job_sink
from jobs.codec.encoding import decode_payload
from jobs.core.tags import JobTags
from jobs.store.insert import insert_jobs
from jobs.store.prepared import PreparedBatch


@dataclass(frozen=True, slots=True)
class CapturedJob:
    """An enqueued job, with the arguments that its handler would get."""

    wire_name: str
    queue: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    tags: JobTags
    run_after: datetime | timedelta = timedelta(0)
    priority: int = 0
    fair_key: str | None = None
    expires: datetime | timedelta | None = None
    batch: str | None = None
    """The name of the batch that lists it."""


@contextmanager
def capture() -> Iterator[list[CapturedJob]]:
    """Collect the jobs that are enqueued inside, and store none. Their ids count from 1.

    A job with the unique key of an earlier one is left out, as that one is unfinished. One
    with its debounce key joins it.
    """
    captured: list[CapturedJob] = []
    outer, outer_batches, batch_ids = job_sink.get(), batch_sink.get(), count(1)
    firsts: dict[str, int] = {}

    def add(job: PreparedJob) -> int:
        if job.key and (id := firsts.get(job.key.digest)):
            if job.debounce:
                first = captured[id - 1]
                captured[id - 1] = replace(_captured(job), tags=first.tags | job.tags)
            return id
        captured.append(_captured(job))
        return firsts.setdefault(job.key.digest, len(captured)) if job.key else len(captured)

    def collect(jobs: Sequence[PreparedJob]) -> list[int]:
        ids = [add(job) for job in jobs]
        return ids if outer is insert_jobs else outer(jobs)

    def collect_batch(batch: PreparedBatch) -> int:
        jobs = list(batch.jobs)
        captured.extend(replace(_captured(job), batch=batch.name) for job in jobs)
        return outer_batches(replace(batch, jobs=jobs)) if outer_batches else next(batch_ids)

    token, batch_token = job_sink.set(collect), batch_sink.set(collect_batch)
    try:
        yield captured
    finally:
        job_sink.reset(token)
        batch_sink.reset(batch_token)


def _captured(job: PreparedJob) -> CapturedJob:
    payload = decode_payload(job.payload)
    args, kwargs = payload.args, payload.kwargs
    if payload.converted and (handler := registry.find(job.wire_name)):
        args, kwargs = restore_arguments(handler, payload)
    return CapturedJob(
        job.wire_name, job.queue, tuple(args), kwargs, job.tags, job.run_after, *job.order[:3]
    )
