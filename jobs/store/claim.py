"""Claiming due jobs: each becomes running, with a new attempt and a lease."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

PAUSED_BACKLOG = 200
"""With more jobs than this in a paused queue, a claim should not skip them one by one."""


@dataclass(frozen=True)
class ClaimRequest:
    """Which queues to claim from, and how many jobs at most."""

    worker: str
    queues: Sequence[str]
    """In priority order. Empty for every queue."""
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
    paused_backlog: bool = False
    """What ``has_paused_backlog`` last said. It only chooses the quicker statement."""
    limited_types: Sequence[str] = ()
    """The wire names with a ``Limit``. Their jobs come back as candidates, and are not started."""

    @property
    def goes_by_queue(self) -> bool:
        return bool(self.queues) or self.paused_backlog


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
    is_admitted: bool = False
    """Its limit has given it a place."""

    @property
    def ref(self) -> tuple[int, int]:
        return self.job_id, self.attempt

    def __repr__(self) -> str:
        """Without the payload, since error trackers record the locals of a handler's callers."""
        return f"<Claim of job {self.job_id}, attempt {self.attempt}>"


@dataclass(frozen=True, slots=True)
class ClaimResult:
    claims: list[Claim]
    cut_short: bool
    """The claim stopped at a job that must run alone, or at one isolated job too many."""
    candidates: Sequence[Claim] = ()
    """The attempts that may begin, if their limits have room."""

    @classmethod
    def of(cls, taken: list[Claim], request: ClaimRequest, *, cut_short: bool) -> "ClaimResult":
        if not request.limited_types:
            return cls(taken, cut_short)
        claims = [claim for claim in taken if claim.wire_name not in request.limited_types]
        return cls(claims, cut_short, [c for c in taken if c.wire_name in request.limited_types])
