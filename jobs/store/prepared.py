"""A job on its way into the store."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from jobs.core.limit import Limit
from jobs.core.tags import JobTags


class Unique(NamedTuple):
    digest: str
    """Of the wire name and the key."""
    window: timedelta | None = None


class Limited(NamedTuple):
    key: str
    limit: Limit


@dataclass(frozen=True, slots=True)
class PreparedJob:
    """A checked job that is not stored yet."""

    wire_name: str
    queue: str
    run_after: datetime | timedelta
    max_attempts: int
    tags: JobTags
    payload: str = field(repr=False)
    parent_id: int | None = None
    unique: Unique | None = None
    limited: Limited | None = None
    tick: datetime | None = None
    held: bool = False
    """Its limit has no room for it yet."""

    def due_at(self, now: datetime) -> datetime:
        return now + self.run_after if isinstance(self.run_after, timedelta) else self.run_after
