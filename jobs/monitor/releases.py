"""The releases that have run jobs, and when each began to."""

from dataclasses import dataclass
from datetime import datetime

from jobs.models import Release


@dataclass(frozen=True, slots=True)
class ReleaseStart:
    name: str
    started_at: datetime
    """When its first attempt started."""


def list_releases(
    limit: int, since: datetime | None = None, until: datetime | None = None
) -> list[ReleaseStart]:
    """The latest that began in a half-open period, newest first."""
    bounds = {"started_at__gte": since, "started_at__lt": until}
    releases = Release.objects.filter(**{name: time for name, time in bounds.items() if time})
    latest = releases.order_by("-started_at", "-name")[:limit]
    return [ReleaseStart(each.name, each.started_at) for each in latest]
