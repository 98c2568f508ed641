"""A job or a batch on its way into the store."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from jobs.core.limit import Limit
from jobs.core.order import USUAL, Order
from jobs.core.states import Callback, Wait
from jobs.core.tags import JobTags


class Unique(NamedTuple):
    digest: str
    """Of the wire name and the key."""
    window: timedelta | None = None


class Debounce(NamedTuple):
    digest: str
    """Of the wire name and the key."""
    longest: timedelta | None = None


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
    order: Order = USUAL
    debounce: Debounce | None = None
    batch_id: int | None = None
    callback: str | None = None

    @property
    def key(self) -> Unique | Debounce | None:
        return self.unique or self.debounce

    @property
    def waits_for(self) -> str:
        """Workers look at a job that waits for its time once that has come, which may be now."""
        if self.held:
            return Wait.LIMIT.value
        is_due = isinstance(self.run_after, timedelta) and self.run_after <= timedelta(0)
        return (Wait.WORKER if is_due and not self.debounce else Wait.TIME).value

    def due_at(self, now: datetime) -> datetime:
        return now + self.run_after if isinstance(self.run_after, timedelta) else self.run_after


@dataclass(frozen=True, slots=True)
class PreparedBatch:
    name: str
    jobs: Iterable[PreparedJob]
    """They can be read only once, unless they are a follow-up's."""
    callbacks: Mapping[Callback, PreparedJob]
    tags: JobTags


FollowUp = PreparedJob | PreparedBatch


def dump_order(order: Order) -> list[Any] | None:
    """As JSON."""
    return None if order == USUAL else [*order[:2], *map(dump_time, order[2:])]


def load_order(stored: list[Any] | None) -> Order:
    return Order._make([*stored[:2], *map(load_time, stored[2:])]) if stored else USUAL


def dump_time(time: datetime | timedelta | None) -> str | float | None:
    if isinstance(time, datetime):
        return time.isoformat()
    return None if time is None else time.total_seconds()


def load_time(stored: str | float | None) -> Any:
    if isinstance(stored, str):
        return datetime.fromisoformat(stored)
    return None if stored is None else timedelta(seconds=stored)
