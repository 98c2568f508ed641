"""A batch's callbacks, as they are stored while they wait."""

from collections.abc import Iterable
from typing import Any

from jobs.core.states import Callback
from jobs.core.tags import JobTag, JobTags
from jobs.store.prepared import PreparedJob, dump_order, dump_time, load_order, load_time


def dump_tags(tags: JobTags) -> list[list[str | None]]:
    return [[tag.key, tag.value] for tag in tags]


def load_tags(stored: Iterable[list[Any]]) -> JobTags:
    return JobTags(JobTag(*pair) for pair in stored)


def dump_callback(job: PreparedJob) -> dict[str, Any]:
    """All but its payload, which is sealed, and its limit's key, which a worker works out."""
    return {
        "wire_name": job.wire_name,
        "queue": job.queue,
        "run_after": dump_time(job.run_after),
        "max_attempts": job.max_attempts,
        "tags": dump_tags(job.tags),
        "parent_id": job.parent_id,
        "order": dump_order(job.order),
    }


def load_callback(
    batch_id: int, name: Callback, stored: dict[str, Any], payload: str
) -> PreparedJob:
    loaded = {
        "run_after": load_time(stored["run_after"]),
        "tags": load_tags(stored["tags"]),
        "order": load_order(stored["order"]),
    }
    return PreparedJob(**stored | loaded, payload=payload, batch_id=batch_id, callback=name.value)
