"""Firing ticks. A tick's job, its record and the move to the next tick are one transaction."""

import math
from collections.abc import Collection
from datetime import datetime

from django.db.models import Min, QuerySet

from jobs import db
from jobs.core.states import TickOutcome
from jobs.core.tags import JobTag, JobTags
from jobs.models import Job, Schedule
from jobs.schedules.ticks import cron_of, record_missed, record_tick
from jobs.store import get_store
from jobs.store.insert import insert_jobs
from jobs.store.prepared import PreparedJob, Unique


def fire_due(names: Collection[str]) -> bool:
    """Fire the latest due tick of each of these schedules. Returns whether a job was enqueued."""
    due, enqueued = _unpaused(names).filter(next_tick__lte=db.now()), False
    for id in list(due.order_by("next_tick").values_list("id", flat=True)):
        with get_store().transaction():
            # The lock checks the tick again, so only one worker finds it due.
            schedule = due.select_for_update(skip_locked=True).defer(None).filter(id=id).first()
            if schedule and schedule.next_tick:
                cron = cron_of(schedule)
                tick = cron.latest(schedule.next_tick, db.now())
                record_missed(schedule, schedule.next_tick, before=tick)
                enqueued |= fire(schedule, tick) is not None
                Schedule.objects.filter(id=id).update(next_tick=cron.first_after(tick))
    return enqueued


def seconds_until_due(names: Collection[str]) -> float:
    first = _unpaused(names).aggregate(at=Min("next_tick"))["at"]
    return (first - db.now()).total_seconds() if first else math.inf


def fire(schedule: Schedule, tick: datetime, *, by_hand: bool = False) -> int | None:
    """The id of the tick's job, or ``None`` if it was skipped. The caller has locked the row."""
    last = Job.objects.filter(id=schedule.last_job_id or 0, finished_at=None)
    if schedule.last_job_id and not schedule.overlap and last.exists():
        record_tick(schedule, TickOutcome.SKIPPED, tick, schedule.last_job_id, by_hand=by_hand)
        return None
    (id,) = insert_jobs([_job_of(schedule, tick)])
    is_new = id != schedule.last_job_id and Job.objects.filter(id=id, tick=tick).exists()
    if not is_new:
        record_tick(schedule, TickOutcome.SKIPPED, tick, id, by_hand=by_hand)
        return None
    Schedule.objects.filter(id=schedule.id).update(last_job_id=id)
    record_tick(schedule, TickOutcome.ENQUEUED, tick, id, by_hand=by_hand)
    return id


def _job_of(schedule: Schedule, tick: datetime) -> PreparedJob:
    return PreparedJob(
        wire_name=schedule.wire_name,
        queue=schedule.queue,
        run_after=schedule.delay,
        max_attempts=schedule.max_attempts,
        tags=JobTags(JobTag(key, value) for key, value in schedule.tags),
        payload=schedule._payload,
        unique=Unique(schedule.unique_key, schedule.unique_for) if schedule.unique_key else None,
        tick=tick,
    )


def _unpaused(names: Collection[str]) -> QuerySet[Schedule]:
    return Schedule.objects.filter(name__in=[*names], paused_at=None)
