"""Firing ticks. A tick's job, its record and the move to the next tick are one transaction."""

import logging
import math
from collections.abc import Collection
from datetime import datetime

from django.db.models import Min, QuerySet

from jobs import db
from jobs.core.limit import digest
from jobs.core.states import TickOutcome
from jobs.core.tags import JobTag, JobTags
from jobs.core.times import CLOCK_TOLERANCE
from jobs.db.locks import Locked, without_waiting
from jobs.models import Job, Schedule, Tick
from jobs.schedules.ticks import cron_of, record_missed, record_tick
from jobs.store import get_store
from jobs.store.insert import insert_jobs
from jobs.store.prepared import PreparedJob, Unique, load_order

logger = logging.getLogger("jobs.worker")

# The schedules that this process has said are waiting.
_waiting: set[str] = set()


def fire_due(names: Collection[str]) -> bool:
    """Fire the latest due tick of each of these schedules. Returns whether a job was enqueued."""
    now, enqueued = db.now(), False
    for schedule in _unpaused(names).exclude(next_tick=None).order_by("next_tick"):
        assert schedule.next_tick
        try:
            if schedule.next_tick <= now:
                enqueued |= _fire_latest(schedule.id, now)
            elif _is_too_far_ahead(schedule, now):
                _go_back(schedule.id)
        except Locked:
            if schedule.name not in _waiting:
                message = "The schedule %r waits: an open transaction holds its unique key."
                logger.warning(message, schedule.name)
            _waiting.add(schedule.name)
        else:
            _waiting.discard(schedule.name)
    return enqueued


def _fire_latest(id: int, now: datetime) -> bool:
    with get_store().transaction(), without_waiting():
        # The lock checks the tick again, so only one worker finds it due.
        if not ((schedule := _lock(id)) and schedule.next_tick and schedule.next_tick <= now):
            return False
        cron = cron_of(schedule)
        tick = cron.latest(schedule.next_tick, db.now())
        record_missed(schedule, schedule.next_tick, before=tick)
        Schedule.objects.filter(id=id).update(next_tick=cron.first_after(tick))
        return fire(schedule, tick) is not None


def _is_too_far_ahead(schedule: Schedule, now: datetime) -> bool:
    """It has dealt with ticks that have yet to come, so the clock was wrong."""
    if not schedule.next_tick or schedule.next_tick <= now + CLOCK_TOLERANCE:
        return False
    coming = cron_of(schedule).first_after(now + CLOCK_TOLERANCE)
    return coming is not None and coming < schedule.next_tick


def _go_back(id: int) -> None:
    with get_store().transaction():
        if (schedule := _lock(id)) and _is_too_far_ahead(schedule, now := db.now()):
            logger.warning("The clock was ahead, so the schedule %r goes back.", schedule.name)
            # These were never missed: most of them have yet to come.
            wrong = Tick.objects.filter(schedule=id, outcome=TickOutcome.MISSED, last_at__gt=now)
            firsts = [*wrong.values_list("first_at", flat=True), cron_of(schedule).first_after(now)]
            wrong.delete()
            Schedule.objects.filter(id=id).update(next_tick=min(filter(None, firsts)))


def _lock(id: int) -> Schedule | None:
    unpaused = Schedule.objects.filter(id=id, paused_at=None)
    return unpaused.select_for_update(skip_locked=True).defer(None).first()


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
        unique=_unique_of(schedule),
        tick=tick,
        order=load_order(schedule.order),
    )


def _unique_of(schedule: Schedule) -> Unique | None:
    """Jobs that must not overlap share a key, which also holds for a requeue of an older one."""
    if schedule.unique_key:
        return Unique(schedule.unique_key, schedule.unique_for)
    return None if schedule.overlap else Unique(f"s{digest(schedule.name)[1:]}")


def _unpaused(names: Collection[str]) -> QuerySet[Schedule]:
    return Schedule.objects.filter(name__in=[*names], paused_at=None)
