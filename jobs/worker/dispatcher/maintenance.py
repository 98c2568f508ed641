"""The maintenance that every worker does beside its jobs, whatever is paused."""

import threading
import time
from collections.abc import Callable, Iterator
from functools import partial

from django.db import OperationalError

from jobs import db, operations
from jobs.conf import config
from jobs.db.dedicated import dedicated_connection
from jobs.db.outage import Outage
from jobs.index.maintenance import maintain as maintain_index
from jobs.integrations.celery.store.overdue import Sweeper
from jobs.limits.sweep import Sweep
from jobs.schedules.adopting import retire_removed
from jobs.store import leases
from jobs.store.backfill import Backfiller
from jobs.store.prune import prune
from jobs.worker.dispatcher.recovery import Recovery
from jobs.worker.options import Options

INTERVAL = 1.0
# The pause before the next round while a step has work left.
BUSY_INTERVAL = 0.1
STEP_SECONDS = 0.5
PRUNE_INTERVAL = 60.0

Step = Callable[[], bool | None]
"""Works for about ``STEP_SECONDS`` at most, and returns True if work remains."""

registered_steps: dict[str, Step] = {
    "advance bulk actions": partial(operations.advance_pending, STEP_SECONDS),
    "update the facet index": maintain_index,
    "forget dead workers": leases.forget_dead_workers,
}
"""By what the log says that they do. A feature adds its own, and the worker never imports it."""


class Maintenance:
    def __init__(
        self,
        worker: str,
        options: Options,
        announce: Callable[[list[int]], None],
        wake: Callable[[], None],
    ) -> None:
        def on_recovered(dead_letters: list[int]) -> None:
            announce(dead_letters)
            wake()

        queues = options.queues if options.slots else None
        self._prune_at = 0.0
        self._pruning: Iterator[object] | None = None
        steps: dict[str, Step] = {
            "recover leases": Recovery(worker, on_recovered).step,
            "free held jobs": partial(Sweep(queues).step, wake),
            "retire removed schedules": partial(retire_removed, queues),
            "close overdue Celery jobs": Sweeper(announce).sweep,
            "prune jobs": self._prune,
            "backfill old jobs": Backfiller().step,
            **registered_steps,
        }
        self._steps = [(step, Outage(task)) for task, step in steps.items()]

    def run(self, done: threading.Event) -> None:
        with dedicated_connection():
            while not done.is_set():
                done.wait(BUSY_INTERVAL if self._round() else INTERVAL)

    def catch_up(self, is_stopping: Callable[[], bool]) -> None:
        """Do rounds until no work remains."""
        with dedicated_connection():
            while self._round() and not is_stopping():
                time.sleep(BUSY_INTERVAL)

    def _round(self) -> bool:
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

    def _prune(self) -> bool:
        now = time.monotonic()
        if self._pruning is None and now >= self._prune_at:
            self._pruning, self._prune_at = prune(config().retention), now + PRUNE_INTERVAL
        for _ in self._pruning or ():
            if time.monotonic() > now + STEP_SECONDS:
                return True
        self._pruning = None
        return False
