"""The upkeep that every worker does beside its jobs, whatever is paused."""

import threading
import time
from collections.abc import Callable, Iterator
from functools import partial

from django.db import InterfaceError, OperationalError

from jobs import db, operations
from jobs.conf import config
from jobs.index.maintenance import maintain as maintain_index
from jobs.store import leases
from jobs.store.celery.overdue import Sweeper
from jobs.store.prune import prune
from jobs.store.recover import find_lost
from jobs.store.wake import wake_workers
from jobs.worker.connections import MAX_RETRY_DELAY, Outage, own_connection
from jobs.worker.recording import record

INTERVAL = 1.0
# Seconds that one step may take, and the pause before a step with work left goes on.
SLICE = 0.5
BUSY_INTERVAL = 0.1
PRUNE_INTERVAL = 60.0


class Maintenance:
    def __init__(
        self, worker: str, announce: Callable[[list[int]], None], wake: Callable[[], None]
    ) -> None:
        self._worker = worker
        self._announce = announce
        self._wake = wake
        self._recover_at = self._prune_at = 0.0
        self._pruning: Iterator[object] | None = None
        steps: dict[str, Callable[[], bool | None]] = {
            "recover leases": self._recover,
            "close overdue Celery jobs": Sweeper(announce).sweep,
            "advance bulk actions": partial(operations.advance_pending, SLICE),
            "update the facet index": maintain_index,
            "prune jobs": self._prune,
            "forget dead workers": leases.forget_dead_workers,
        }
        self._steps = [(step, Outage(task)) for task, step in steps.items()]

    def run(self, done: threading.Event) -> None:
        with own_connection():
            while not done.is_set():
                done.wait(BUSY_INTERVAL if self.round() else INTERVAL)

    def round(self) -> bool:
        """Do each step once, whichever fail, and say whether work remains."""
        db.connection().queries_log.clear()
        remains = False
        for step, outage in self._steps:
            try:
                remains |= bool(step())
            except Exception as error:
                connected = db.connection().connection is not None
                outage.failed(error)
                if isinstance(error, OperationalError) and not connected:
                    break
            else:
                outage.ended()
        return remains

    def _recover(self) -> None:
        try:
            lost = find_lost(except_worker=self._worker)
        except (OperationalError, InterfaceError):
            # The owners could not renew either. They get the time to reconnect and do so.
            self._recover_at = time.monotonic() + INTERVAL + 2 * MAX_RETRY_DELAY
            raise
        if lost and time.monotonic() >= self._recover_at:
            self._announce(record(lost))
            self._wake()
            wake_workers()

    def _prune(self) -> bool:
        now = time.monotonic()
        if self._pruning is None and now >= self._prune_at:
            self._pruning, self._prune_at = prune(config().retention), now + PRUNE_INTERVAL
        for _ in self._pruning or ():
            if time.monotonic() > now + SLICE:
                return True
        self._pruning = None
        return False
