"""Seeing what code enqueues, without a database."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from jobs.client import registry
from jobs.client.arguments import restore_arguments
from jobs.client.enqueue import PreparedJob, job_sink
from jobs.encoding import decode_payload
from jobs.store.insert import insert_jobs
from jobs.tags import JobTags


@dataclass(frozen=True, slots=True)
class CapturedJob:
    """An enqueued job, with the arguments that its handler would get."""

    wire_name: str
    queue: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    tags: JobTags
    run_after: datetime | timedelta = timedelta(0)


@contextmanager
def capture() -> Iterator[list[CapturedJob]]:
    """Collect the jobs that are enqueued inside, and store none. Their ids count from 1."""
    captured: list[CapturedJob] = []
    outer, ids = job_sink.get(), itertools.count(1)

    def collect(jobs: Sequence[PreparedJob]) -> list[int]:
        captured.extend(map(_captured, jobs))
        return [next(ids) for _ in jobs] if outer is insert_jobs else outer(jobs)

    token = job_sink.set(collect)
    try:
        yield captured
    finally:
        job_sink.reset(token)


def _captured(job: PreparedJob) -> CapturedJob:
    payload = decode_payload(job.payload)
    args, kwargs = payload.args, payload.kwargs
    if payload.converted and (handler := registry.find(job.wire_name)):
        args, kwargs = restore_arguments(handler, payload)
    return CapturedJob(job.wire_name, job.queue, tuple(args), kwargs, job.tags, job.run_after)
