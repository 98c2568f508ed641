"""Debounce: an enqueue joins the job of its key that has yet to start, or else follows it.

The key's row names its latest job, as for a unique key. Whether a new job must wait for an earlier
one is decided in ``waiting``, once it is due.
"""

from collections.abc import Callable, Sequence
from datetime import datetime

from jobs import db
from jobs.core.states import Wait
from jobs.models import Job, Tag
from jobs.models.job import IS_SCHEDULED
from jobs.store import get_store, unique
from jobs.store.prepared import PreparedJob

Insert = Callable[[Sequence[PreparedJob]], list[int]]


def insert_or_join(jobs: Sequence[PreparedJob], insert: Insert) -> list[int]:
    """Give ``insert`` the jobs that join none, and return an id for each of ``jobs``.

    Call it in a write transaction. Until that commits, no claim takes a job that was joined.
    """
    if not (digests := {job.debounce.digest for job in jobs if job.debounce}):
        return insert(jobs)
    latest = {h.job_id: digest for digest, h in unique.read_holders(unique.lock(digests)).items()}
    unstarted = Job.objects.filter(IS_SCHEDULED, id__in=latest, attempts=0).order_by("id")
    rows = unstarted.select_for_update(no_key=True).values_list("id", "enqueued_at", "deadline")
    now = db.now()
    waiting = {latest[id]: (id, at) for id, at, deadline in rows if not deadline or deadline > now}
    seen, fresh = set(waiting), []
    for position, job in enumerate(jobs):
        if not (job.debounce and job.debounce.digest in seen):
            fresh.append(position)
        if job.debounce:
            seen.add(job.debounce.digest)
    ids, holders = dict(zip(fresh, insert([jobs[at] for at in fresh]), strict=True)), {}
    for position, job in enumerate(jobs):
        if job.debounce and position in ids:
            waiting[job.debounce.digest] = ids[position], now
            holders[job.debounce.digest] = unique.Holder(
                ids[position], now, now, is_unfinished=True
            )
        elif job.debounce:
            ids[position], first_at = waiting[job.debounce.digest]
            _join(ids[position], job, min(filter(None, (job.due_at(now), _latest(job, first_at)))))
    unique.write_holders(holders)
    if len(fresh) < len(jobs):
        get_store().wake_workers()
    return [ids[position] for position in range(len(jobs))]


def _latest(job: PreparedJob, first_at: datetime) -> datetime | None:
    longest = job.debounce and job.debounce.longest
    return first_at + longest if longest else None


def _join(id: int, job: PreparedJob, due_at: datetime) -> None:
    Job.objects.filter(id=id).update(
        _payload=job.payload,
        due_at=due_at,
        waits_for=Wait.TIME.value,
        freed_at=None,
        limit_key=job.limited and job.limited.key,
        deadline=job.order.deadline(due_at),
    )
    tags = (Tag(job_id=id, key=tag.key, value=tag.value) for tag in job.tags)
    Tag.objects.bulk_create(tags, ignore_conflicts=True)
