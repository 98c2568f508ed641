"""Making room for a job that must be its worker's only one."""

import time
from collections.abc import Set

from jobs.store.claim import ClaimResult
from jobs.store.results import AttemptRef

FIRST_WAIT = 5.0


class RunAlonePolicy:
    """Decides whether a busy worker waits to become idle, or skips such a job.

    Always waiting would let one long job idle every other slot; never waiting would starve the job.
    So the worker waits a while, then carries on until the jobs that held it up have ended, and
    waits twice as long the next time.
    """

    def __init__(self) -> None:
        self._max_wait = FIRST_WAIT
        self._waiting_since: float | None = None
        self._holding_up: Set[AttemptRef] = frozenset()
        self._alone: AttemptRef | None = None

    def is_running_alone(self, running: Set[AttemptRef]) -> bool:
        return self._alone in running

    def should_skip(self, running: Set[AttemptRef]) -> bool:
        if not running:
            self._max_wait, self._waiting_since = FIRST_WAIT, None
        elif self._waiting_since and time.monotonic() - self._waiting_since > self._max_wait:
            self._holding_up = frozenset(running)
            self._max_wait, self._waiting_since = self._max_wait * 2, None
        return not self._holding_up.isdisjoint(running)

    def note(self, claimed: ClaimResult) -> None:
        first = next(iter(claimed.claims or claimed.candidates), None)
        blocked = claimed.cut_short and not first
        self._waiting_since = (self._waiting_since or time.monotonic()) if blocked else None
        if first and first.alone:
            self._alone = first.ref
