"""The record of a schedule's recent ticks. Callers have locked the schedule."""

from datetime import datetime, timedelta
from itertools import islice, takewhile

from jobs import db
from jobs.core.states import TickOutcome
from jobs.models import Schedule, Tick
from jobs.schedules.cron import Cron

KEPT_ROWS = 100
MAX_COUNTED = 10_000


def cron_of(schedule: Schedule) -> Cron:
    return Cron(schedule.cron, schedule.time_zone)


def record_tick(
    schedule: Schedule, outcome: TickOutcome, at: datetime, job_id: int, *, by_hand: bool
) -> None:
    """Ticks that were skipped for the same job share a row."""
    last = Tick.objects.filter(schedule=schedule).order_by("-id").first()
    alike = outcome, job_id, by_hand
    if (
        last
        and outcome is TickOutcome.SKIPPED
        and (last.outcome, last.job_id, last.by_hand) == alike
    ):
        last.last_at, last.count = at, (last.count or 0) + 1
        last.save(using=db.alias())
    else:
        _add(schedule, outcome, first_at=at, last_at=at, count=1, job_id=job_id, by_hand=by_hand)


def record_missed(schedule: Schedule, first: datetime, *, before: datetime) -> None:
    """The tick ``first`` and those after it, up to ``before``."""
    if first >= before:
        return
    cron = cron_of(schedule)
    count = 1 + len([*islice(takewhile(before.__gt__, cron.ticks_after(first)), MAX_COUNTED)])
    _add(
        schedule,
        TickOutcome.MISSED,
        first_at=first,
        last_at=cron.latest(first, before - timedelta.resolution),
        count=count if count <= MAX_COUNTED else None,
        by_hand=False,
    )


def _add(schedule: Schedule, outcome: TickOutcome, **columns: object) -> None:
    Tick.objects.create(schedule_id=schedule.id, outcome=outcome.value, **columns)
    ticks = Tick.objects.filter(schedule=schedule)
    ticks.filter(id__in=ticks.order_by("-id").values("id")[KEPT_ROWS:]).delete()
