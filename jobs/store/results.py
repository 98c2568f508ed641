"""What a worker writes of its attempts and of itself."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from jobs.core.lifecycle import Transition
from jobs.core.states import JobState
from jobs.core.tags import JobTag
from jobs.store.prepared import FollowUp

AttemptRef = tuple[int, int]
"""A job's id and an attempt's number."""
NewStates = dict[AttemptRef, JobState]
"""The job's new state, for each result that was written."""

KEPT_SNOOZES = 100
"""A job keeps a snoozed attempt only while it is among this many of its latest attempts."""

# Seconds that a worker counts as alive at least, however short its leases are.
MIN_WORKER_LIFE = 5.0


@dataclass(slots=True)
class AttemptResult:
    """Everything that is written when an attempt ends."""

    job_id: int
    attempt: int
    transition: Transition
    error: str | None = field(default=None, repr=False)
    output: str | None = field(default=None, repr=False)
    warnings: str = ""
    tags: Collection[JobTag] = ()
    wire_name: str = ""
    log: str | None = field(default=None, repr=False)
    progress: tuple[int, int | None] | None = None
    """Without a log or progress, what was written while the attempt ran stays."""
    ended_at: float | None = None
    """On the monotonic clock, since the write may have to wait. ``None`` stands for the write."""
    began_at: float | None = None
    """When the handler started, on that clock. ``None`` stands for the claim."""
    returns: int | None = None
    """With the attempt's number, the fencing token. ``None`` if the lease says whose it is."""
    is_debounced: bool = False
    is_ahead: bool = False
    follow_ups: Sequence[FollowUp] = field(default=(), repr=False)
    batch_id: int | None = None

    def is_under(self, returns: int | None) -> bool:
        return self.returns in (None, returns or 0)

    @property
    def lets_others_start(self) -> bool:
        """Whether writing it can give a claim something to take."""
        is_back = self.transition.state is JobState.SCHEDULED and not self.transition.delay
        return is_back or self.is_debounced or bool(self.follow_ups)

    def seconds_since_start(self) -> float | None:
        """Any other attempt starts at its claim, by which limits and deadlines are judged."""
        return time.monotonic() - self.began_at if self.began_at and self.is_ahead else None

    def seconds_ago(self) -> float:
        return max(time.monotonic() - self.ended_at, 0) if self.ended_at else 0

    @property
    def ref(self) -> AttemptRef:
        return self.job_id, self.attempt

    @property
    def text_length(self) -> int:
        return len(self.output or self.error or "") + len(self.log or "")


class AttemptUpdate(NamedTuple):
    """What a running attempt has to show. ``None`` leaves the progress or the log as it is."""

    job_id: int
    number: int
    progress_done: int | None
    progress_total: int | None
    log: str | None


class Heartbeat(NamedTuple):
    worker: str
    queues: Sequence[str]
    concurrency: int
    lease: float
    status: Mapping[str, object]

    @property
    def life(self) -> float:
        return max(self.lease, MIN_WORKER_LIFE)


def old_snoozes(results: Sequence[AttemptResult]) -> list[dict[str, int]]:
    """For each job that may have too many: the number of the oldest snoozed attempt to keep."""
    return [
        {"id": result.job_id, "oldest": result.attempt - KEPT_SNOOZES + 1}
        for result in results
        if result.attempt > KEPT_SNOOZES
    ]


def unstarted(results: Sequence[AttemptResult]) -> list[dict[str, int | None]]:
    return [
        {"id": each.job_id, "returns": each.returns}
        for each in results
        if each.transition.is_unstarted
    ]
