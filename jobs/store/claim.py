"""Claiming jobs that can start: each becomes running, with a new attempt and a lease."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from jobs.core.order import LEVEL_LENGTH, USUAL
from jobs.store.turns import Turns

BATCH_DEPTH = """CASE WHEN batch_id IS NULL THEN 0
    ELSE coalesce((SELECT depth FROM backwave_batch batch WHERE batch.id = batch_id), 0) END"""


@dataclass(frozen=True)
class ClaimRequest:
    """Which queues to claim from, and how many jobs at most."""

    worker: str
    queues: Sequence[str]
    """In order. Empty for every queue."""
    limit: int
    lease: float
    isolated_limit: int = 1000
    """How many of them may be isolated. With zero, such jobs are skipped."""
    isolated_types: Sequence[str] = ()
    """The wire names whose jobs are always isolated."""
    idle: bool = True
    """A job that must run alone is claimed by itself, and only by an idle worker."""
    skip_alone: bool = False
    """Whether to leave such a job out. Otherwise it holds back the jobs behind it."""
    limited_types: Sequence[str] = ()
    """The wire names with a ``Limit``. Their jobs come back as candidates, and are not started."""
    ahead: int = 0
    """How many more it takes, for which no slot is free yet."""
    short_types: Sequence[str] = ()
    """The wire names whose jobs may be among those."""
    running: Mapping[str, int] = field(default_factory=dict)
    """How many jobs the worker holds of each fair key, and of none under ``""``."""
    turns: Turns = field(default_factory=Turns)

    @property
    def total(self) -> int:
        return self.limit + self.ahead


class Claim(NamedTuple):
    """An attempt that has begun."""

    job_id: int
    attempt: int
    wire_name: str
    queue: str
    max_attempts: int
    budget: int
    isolated: bool
    alone: bool
    grace_is_over: bool
    payload: str
    tick: datetime | None = None
    lane: str = USUAL.lane
    timeout: float | None = None
    is_debounced: bool | None = None
    returns: int = 0
    batch_id: int | None = None
    batch_depth: int = 0
    is_ahead: bool = False
    is_admitted: bool = False
    """Its limit has given it a place."""

    @property
    def ref(self) -> tuple[int, int]:
        return self.job_id, self.attempt

    @property
    def fair_key(self) -> str:
        return self.lane[LEVEL_LENGTH:]

    @property
    def for_context(self) -> dict[str, Any]:
        """What a handler is told."""
        return {
            "wire_name": self.wire_name,
            "queue": self.queue,
            "tick": self.tick,
            "fair_key": self.fair_key or None,
            "batch_id": self.batch_id,
            "batch_depth": self.batch_depth,
        }

    def __repr__(self) -> str:
        """Without the payload, since error trackers record the locals of a handler's callers."""
        return f"<Claim of job {self.job_id}, attempt {self.attempt}>"


class Taken(NamedTuple):
    """What one statement took from the lanes."""

    claims: list[Claim]
    dues: list[str]
    """The due time of each, as the database writes it."""
    cut_short: bool
    """It stopped at a job that must run alone, or at one isolated job too many."""
    is_full: bool
    """It stopped at its total, or at a job that cannot be claimed ahead."""


NOTHING = Taken([], [], cut_short=False, is_full=False)


@dataclass(frozen=True, slots=True)
class ClaimResult:
    claims: list[Claim]
    cut_short: bool
    candidates: Sequence[Claim] = ()
    """The attempts that may begin, if their limits have room."""
    has_more: bool = False
    """Another claim may find jobs at once."""
