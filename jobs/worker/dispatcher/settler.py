"""Settling the batches whose members this worker has ended, so that callbacks start at once."""

import math
import time
from collections.abc import Iterable

from jobs.store import settling
from jobs.store.results import AttemptResult

# Seconds between looks, so that a busy worker settles many batches in one transaction.
INTERVAL = 0.1


class Settler:
    def __init__(self) -> None:
        self._ids: set[int] = set()
        self._not_before = 0.0

    @property
    def next_at(self) -> float:
        return self._not_before if self._ids else math.inf

    def note(self, results: Iterable[AttemptResult]) -> None:
        self._ids.update(result.batch_id for result in results if result.batch_id)

    def run_if_due(self, *, is_last: bool) -> bool:
        """Returns whether that enqueued a callback. Maintenance sees to what ``is_last`` leaves."""
        if not self._ids or (time.monotonic() < self._not_before and not is_last):
            return False
        enqueued, locked = settling.settle_ended(self._ids)
        self._ids, self._not_before = set() if is_last else locked, time.monotonic() + INTERVAL
        return bool(enqueued)
