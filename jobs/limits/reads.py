"""What a held job waits for."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Q

from jobs.core.limit import name_in
from jobs.core.states import JobState, Wait
from jobs.db import reading
from jobs.models import Job, LimitKey
from jobs.models.job import IS_IN_LINE

SHOWN_JOBS = 10
MAX_COUNTED = 1000


@dataclass(frozen=True, slots=True)
class Hold:
    """Each list has the first few ids of the jobs with the same key."""

    limit: str
    description: str | None
    """``None`` until a worker has met the key."""
    running: list[int]
    running_count: int
    next_up: list[int]
    """Those that have been given a place, and wait for a worker."""
    recent_starts: int
    """How many starts a rate still counts."""
    held_ahead: int
    """In its queue, with its priority and fair key."""
    rate_eases_at: datetime | None
    """When the oldest of those starts stops counting."""

    @property
    def has_more_ahead(self) -> bool:
        return self.held_ahead == MAX_COUNTED


def get_hold(id: int) -> Hold | None:
    with reading.snapshot() as snapshot:
        held = Q(IS_IN_LINE, waits_for=Wait.LIMIT.value)
        found = Job.objects.filter(held, id=id).values_list("limit_key", "queue", "lane", "due_at")
        if not found:
            return None
        [(key, queue, lane, since)] = found
        jobs = Job.objects.filter(limit_key=key)
        running = jobs.filter(state=JobState.RUNNING.value, held_since=None, finished_at=None)
        running, line = running.order_by("due_at", "id"), jobs.filter(IS_IN_LINE, queue=queue)
        first = line.order_by("lane", "due_at", "id").values_list("id", "waits_for")[:MAX_COUNTED]
        next_up = [id for id, waits_for in first if waits_for == Wait.WORKER]
        ahead = line.filter(held, ~Q(due_at=since, id__gte=id), lane=lane, due_at__lte=since)
        row = LimitKey.objects.filter(key=key).first()
        starts = _recent_starts(row, snapshot.now) if row else []
        return Hold(
            limit=name_in(key or ""),
            description=row.description if row else None,
            running=list(running.values_list("id", flat=True)[:SHOWN_JOBS]),
            running_count=running.count(),
            next_up=next_up[:SHOWN_JOBS],
            recent_starts=sum(count for _, count in starts),
            rate_eases_at=starts[0][0] if starts else None,
            held_ahead=ahead.order_by("due_at", "id")[:MAX_COUNTED].count(),
        )


def _recent_starts(row: LimitKey, now: datetime) -> list[tuple[datetime, int]]:
    """Until when each still counts. The row expires one period after its last start."""
    if not (row.expires_at and (starts := json.loads(row.starts))):
        return []
    ends = ((row.expires_at - timedelta(seconds=starts[-1][0] - at), n) for at, n in starts)
    return [(end, count) for end, count in ends if end > now]
