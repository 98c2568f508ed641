"""The releases that have run jobs, and when each began to."""

from dataclasses import dataclass
from datetime import datetime

from jobs.core.query import JobQuery
from jobs.core.scope import current_scopes
from jobs.db import reading
from jobs.models import Release
from jobs.monitor.selection import select


@dataclass(frozen=True, slots=True)
class ReleaseStart:
    name: str
    started_at: datetime
    """When its first attempt started."""


def list_releases(
    limit: int, since: datetime | None = None, until: datetime | None = None
) -> list[ReleaseStart]:
    """The latest that began in a half-open period, newest first."""
    if current_scopes():
        found = (r for r in _in_scope() if (since or r.started_at) <= r.started_at)
        earlier = [each for each in found if not until or each.started_at < until]
        return sorted(earlier, key=lambda r: (r.started_at, r.name), reverse=True)[:limit]
    bounds = {"started_at__gte": since, "started_at__lt": until}
    releases = Release.objects.filter(**{name: time for name, time in bounds.items() if time})
    latest = releases.order_by("-started_at", "-name")[:limit]
    return [ReleaseStart(each.name, each.started_at) for each in latest]


def _in_scope() -> list[ReleaseStart]:
    """Each begins as the first of its jobs in the scope finishes."""
    with reading.snapshot():
        names = select(JobQuery()).by_field("release")
        spans = {name: select(JobQuery(release=name)).span_in_seconds("finished") for name in names}
    return [ReleaseStart(name, span[0]) for name, span in spans.items() if span]
