"""What a worker writes of its attempts and of itself."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from jobs.core.lifecycle import Transition
from jobs.core.states import JobState
from jobs.core.tags import JobTag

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
