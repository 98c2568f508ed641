"""The maintenance that every worker does beside its jobs, whatever is paused."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial

from django.db import OperationalError

from jobs import db
from jobs.conf import config
from jobs.core.states import JobState
from jobs.core.steps import STEP_SECONDS, Step, ThisWorker, registered
from jobs.db.dedicated import LOCK_TIMEOUT, dedicated_connection
from jobs.db.outage import Outage
from jobs.store import expiry, leases, settling
from jobs.store.backfill import Backfiller, convert_holds
from jobs.store.clock import undo_future_times
from jobs.store.prune import prune
from jobs.worker.dispatcher.recovery import Recovery

INTERVAL = 1.0
# The pause before the next round while a step has work left.
BUSY_INTERVAL = 0.1
PRUNE_INTERVAL = 60.0


class Maintenance:
    def __init__(self, worker: ThisWorker) -> None:
        self.quiet_since = 0.0
        """When its last round ended. During one, it is infinite."""
        self._prune_at = 0.0
        self._pruning: Iterator[object] | None = None
        steps: dict[str, Step] = {
            "recover leases": Recovery(worker).step,
            "expire jobs": partial(_expire, worker),
            "settle batches": partial(_settle, settling.Sweep(), worker),
            "convert held jobs": convert_holds,
            "undo times that lie ahead": undo_future_times,
            "prune jobs": self._prune,
            "backfill old jobs": Backfiller().step,
            "forget dead workers": leases.forget_dead_workers,
            **{task: make(worker) for task, make in registered.items()},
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
        # A step that waited for a host's open transaction would hold up all the others.
        db.lock_timeout.set(LOCK_TIMEOUT)
        remains, self.quiet_since = False, math.inf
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
        self.quiet_since = time.monotonic()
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


def _expire(worker: ThisWorker) -> bool:
    ended = expiry.expire_jobs()
    worker.announce([id for id, state in ended.items() if state is JobState.DEAD_LETTERED])
    return len(ended) == expiry.BATCH


def _settle(sweep: settling.Sweep, worker: ThisWorker) -> bool:
    if enqueued := sweep.step():
        worker.wake()
    return enqueued
