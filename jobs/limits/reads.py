"""What a held job waits for."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Q

from jobs.core.limit import name_in
from jobs.core.states import JobState
from jobs.db import reading
from jobs.models import Job, LimitKey
from jobs.models.job import IS_HELD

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
    rate_eases_at: datetime | None
    """When the oldest of those starts stops counting."""

    @property
    def has_more_ahead(self) -> bool:
        return self.held_ahead == MAX_COUNTED


def get_hold(id: int) -> Hold | None:
    with reading.snapshot() as snapshot:
        found = Job.objects.filter(IS_HELD, id=id).values_list("limit_key", "held_since").first()
        if not found:
            return None
        key, since = found
        jobs = Job.objects.filter(limit_key=key)
        free = jobs.filter(held_since=None, finished_at=None).order_by("due_at", "id")
        running = free.filter(state=JobState.RUNNING.value)
        next_up = free.filter(state=JobState.SCHEDULED.value, due_at__lte=snapshot.now)
        ahead = jobs.filter(IS_HELD, ~Q(held_since=since, id__gte=id), held_since__lte=since)
        row = LimitKey.objects.filter(key=key).first()
        starts = _recent_starts(row, snapshot.now) if row else []
        return Hold(
            limit=name_in(key or ""),
            description=row.description if row else None,
            running=list(running.values_list("id", flat=True)[:SHOWN_JOBS]),
            running_count=running.count(),
            next_up=list(next_up.values_list("id", flat=True)[:SHOWN_JOBS]),
            recent_starts=sum(count for _, count in starts),
            rate_eases_at=starts[0][0] if starts else None,
            held_ahead=ahead.order_by("held_since", "id")[:MAX_COUNTED].count(),
        )


def _recent_starts(row: LimitKey, now: datetime) -> list[tuple[datetime, int]]:
    """Until when each still counts. The row expires one period after its last start."""
    if not (row.expires_at and (starts := json.loads(row.starts))):
        return []
    ends = ((row.expires_at - timedelta(seconds=starts[-1][0] - at), n) for at, n in starts)
    return [(end, count) for end, count in ends if end > now]
