"""Schedules, and their recent ticks."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from django.db.models import F, Window
from django.db.models.functions import RowNumber

from jobs.core.states import JobState, TickOutcome
from jobs.db import reading
from jobs.models import Job, Schedule, Tick, Worker
from jobs.schedules.cron import Cron
from jobs.schedules.declarations import declared

RECENT_TICKS = 10


@dataclass(frozen=True, slots=True)
class TickSnapshot:
    """One tick that enqueued a job, or a run of ticks that were all skipped or all missed."""

    outcome: TickOutcome
    first_at: datetime
    last_at: datetime
    count: int | None
    """``None`` for more than 10,000."""
    by_hand: bool
    job_id: int | None
    """The job that it enqueued, or the one that it was skipped for."""
    job_state: JobState | None
    """``None`` once that job is pruned."""


@dataclass(frozen=True, slots=True)
class ScheduleSnapshot:
    name: str
    cron: str
    time_zone: str
    description: str
    """The cron expression in words."""
    overlap: bool
    wire_name: str
    queue: str
    next_tick: datetime | None
    """``None`` if it is paused or removed, or no worker has declared it. Past if it is overdue."""
    paused_at: datetime | None
    removed_at: datetime | None
    """When a worker found that it had left the code."""
    workers: int
    """The live workers that declare it, and so fire it."""
    last_job_id: int | None
    ticks: list[TickSnapshot]
    """The latest ones, newest first."""


def list_schedules() -> list[ScheduleSnapshot]:
    """By name: those that a worker has declared, and any more that this process's code does."""
    with reading.snapshot() as snapshot:
        live = Worker.objects.filter(expires_at__gt=snapshot.now)
        by_worker = [set(worker.status["schedules"]) for worker in live]
        ticks = _recent_ticks()
        rows = {row.name: row for row in Schedule.objects.all()}
        for name in declared.keys() - rows.keys():
            with suppress(TypeError, ValueError):  # The system checks report it.
                rows[name] = Schedule(name=name, **declared[name].columns())
        return [
            ScheduleSnapshot(
                name=row.name,
                cron=row.cron,
                time_zone=row.time_zone,
                description=Cron(row.cron, row.time_zone).explain(),
                overlap=row.overlap,
                wire_name=row.wire_name,
                queue=row.queue,
                next_tick=None if row.paused_at else row.next_tick,
                paused_at=row.paused_at,
                removed_at=row.removed_at,
                workers=sum(row.name in names for names in by_worker),
                last_job_id=row.last_job_id,
                ticks=ticks[row.id],
            )
            for _, row in sorted(rows.items())
        ]


def _recent_ticks() -> defaultdict[int, list[TickSnapshot]]:
    age = Window(RowNumber(), partition_by=F("schedule_id"), order_by="-id")
    rows = list(Tick.objects.annotate(age=age).filter(age__lte=RECENT_TICKS).order_by("-id"))
    jobs = Job.objects.filter(id__in=[row.job_id for row in rows if row.job_id])
    states = {id: JobState(state) for id, state in jobs.values_list("id", "state")}
    ticks = defaultdict(list)
    for row in rows:
        ticks[row.schedule_id].append(
            TickSnapshot(
                *(TickOutcome(row.outcome), row.first_at, row.last_at, row.count, row.by_hand),
                job_id=row.job_id,
                job_state=states.get(row.job_id or 0),
            )
        )
    return ticks
