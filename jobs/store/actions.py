"""The changes that operators make. Callers hold the rows' locks and have checked their states."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import BooleanField, DateTimeField, ExpressionWrapper, F, Q, QuerySet
from django.db.models.expressions import RawSQL

from jobs import db
from jobs.core.actions import cancel_changes, requeue_changes
from jobs.core.field_types import MAX_JOB_ID
from jobs.core.states import JobState
from jobs.models import Attempt, Job, Pause, Queue, Tag
from jobs.models.job import IS_HELD
from jobs.store import get_store, unique
from jobs.store.secret import protector


class JobStatus(NamedTuple):
    """The columns of a job that decide whether an action moves it."""

    id: int
    state: str
    attempts: int
    due_at: datetime
    finished_at: datetime | None
    cancel_requested: bool
    engine: str
    batch_id: int | None
    held: bool


_STATUS: tuple[Any, ...] = (*JobStatus._fields[:-1], ExpressionWrapper(IS_HELD, BooleanField()))


def read(ids: Collection[int]) -> dict[int, JobStatus]:
    rows = _jobs(ids).values_list(*_STATUS)
    return {row[0]: JobStatus(*row) for row in rows}


def lock(ids: Collection[int], *, wait: bool) -> dict[int, JobStatus]:
    """Lock the jobs in the order of their ids. Without ``wait``, leave out those that are busy."""
    jobs = _jobs(ids).select_for_update(skip_locked=not wait, no_key=True)
    return {row[0]: JobStatus(*row) for row in jobs.order_by("id").values_list(*_STATUS)}


def requeue(due: Mapping[int, datetime]) -> None:
    """Schedule each finished job for its time, with a fresh budget."""
    if not due:
        return
    due_at: datetime | RawSQL = next(iter(due.values()))
    if len(set(due.values())) > 1:
        # Django's Case() takes longer to compile than this statement takes to run.
        adapt = db.connection().ops.adapt_datetimefield_value
        values = [part for id, moment in due.items() for part in (id, adapt(moment))]
        due_at = RawSQL(f"CASE id {'WHEN %s THEN %s ' * len(due)}END", values, DateTimeField())
    changes = requeue_changes(due_at, F("max_attempts"))
    Job.objects.filter(id__in=list(due)).update(**changes)
    get_store().wake_workers()


def take_unique_keys(ids: Collection[int], *, wait: bool) -> tuple[list[int], set[int]]:
    """Give finished jobs their keys back, before a requeue.

    Returns those whose key is taken and, without ``wait``, those whose key is locked.
    """
    jobs = Job.objects.filter(id__in=ids, unique_key__isnull=False).order_by("id")
    if not (rows := list(jobs.values_list("id", "unique_key", "enqueued_at", "is_debounced"))):
        return [], set()
    protect = protector()
    found = [(id, protect(str(digest)), at) for id, digest, at, _ in rows]
    debounced = {id for id, *_, is_debounced in rows if is_debounced}
    digests = {digest for _, digest, _ in found}
    locked = unique.lock(digests) if wait else unique.lock_free(digests)
    busy = {id for id, digest, _ in found if digest not in locked}
    holders, now, refused = unique.read_holders(locked), db.now(), []
    for id, digest, enqueued_at in found:
        if id in busy:
            continue
        holder = holders.get(digest) or unique.Holder(id, enqueued_at, now, is_unfinished=False)
        # After a later job of its key, a debounced one would run older arguments last.
        is_outdated = id in debounced and (digest not in holders or holder.job_id != id)
        if is_outdated or (holder.job_id != id and holder.has_key(now)):
            refused.append(id)
        else:
            holders[digest] = holder._replace(job_id=id, is_unfinished=True)
    unique.write_holders(holders)
    return refused, busy


def replace_payload(id: int, payload: str) -> None:
    """The job's latest attempt keeps the old one. A worker works out the limit key anew."""
    job = Job.objects.filter(id=id)
    number, old = job.values_list("attempts", "_payload").get()
    Attempt.objects.filter(job=id, number=number).update(_payload=old)
    job.update(_payload=payload, limit_key=None)


def cancel(ids: Collection[int], now: datetime) -> None:
    """Cancel scheduled jobs and dead letters. A running job is only asked: its worker ends it."""
    jobs = Job.objects.filter(id__in=ids)
    is_running = Q(state=JobState.RUNNING.value)
    jobs.filter(is_running).update(**cancel_changes(now, is_running=True))
    jobs.exclude(is_running).update(**cancel_changes(now, is_running=False))


def run_now(ids: Collection[int], now: datetime) -> None:
    if Job.objects.filter(id__in=ids).update(due_at=now):
        get_store().wake_workers()


def remove_tags(tag_ids: Collection[int]) -> None:
    """For an audited redaction, which is the only thing that takes a tag off a job."""
    Tag.objects.filter(id__in=tag_ids).delete()


def pause(field: str, value: str, now: datetime) -> bool:
    """``field`` is the job's column: ``queue``, ``wire_name`` or ``fair_key``."""
    if field != "queue":
        return Pause.objects.get_or_create(field=field, value=value, defaults={"paused_at": now})[1]
    Queue.objects.bulk_create([Queue(name=value)], ignore_conflicts=True)
    return bool(Queue.objects.filter(name=value, paused_at=None).update(paused_at=now))


def resume(field: str, value: str) -> bool:
    if field == "queue":
        resumed = Queue.objects.filter(name=value, paused_at__isnull=False).update(paused_at=None)
    else:
        resumed, _ = Pause.objects.filter(field=field, value=value).delete()
    if resumed:
        get_store().wake_workers()
    return bool(resumed)


def _jobs(ids: Collection[int]) -> QuerySet[Job]:
    # SQLite raises on a number that its integers cannot hold.
    return Job.objects.filter(id__in=[id for id in ids if 0 < id <= MAX_JOB_ID])
