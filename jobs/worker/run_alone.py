"""Making room for a job that must run alone."""

import time
from collections.abc import Set

from jobs.store.finish import AttemptKey

FIRST_PATIENCE = 5.0


class RunAlonePolicy:
    """Decides whether a busy worker waits to become idle, or passes such a job over.

    Always waiting would let one long job idle every other slot; never waiting would starve the job.
    So the worker waits a while, then carries on until the jobs that held it up have ended, and
    waits twice as long the next time.
    """

    def __init__(self) -> None:
        self._patience = FIRST_PATIENCE
        self._waiting_since: float | None = None
        self._holding_up: Set[AttemptKey] = frozenset()

    def pass_over(self, running: Set[AttemptKey]) -> bool:
        if not running:
            self._patience, self._waiting_since = FIRST_PATIENCE, None
        elif self._waiting_since and time.monotonic() - self._waiting_since > self._patience:
            self._holding_up = frozenset(running)
            self._patience, self._waiting_since = self._patience * 2, None
        return not self._holding_up.isdisjoint(running)

    def note(self, *, blocked: bool) -> None:
        self._waiting_since = (self._waiting_since or time.monotonic()) if blocked else None
