"""Renewing a worker's leases and its row, and learning what became of its attempts."""

import os
import time
from typing import Any

from jobs.limits import rules
from jobs.schedules.declarations import declared
from jobs.store import get_store
from jobs.store.results import Heartbeat
from jobs.worker.dispatcher.executor_handle import resident_memory
from jobs.worker.dispatcher.pool import ExecutorPool
from jobs.worker.options import Options

CHECK_INTERVAL = 0.5


class LeaseRenewer:
    def __init__(self, worker: str, options: Options, pool: ExecutorPool) -> None:
        self._worker = worker
        self._options = options
        self._pool = pool
        self._renew_at = self._check_at = 0.0
        self._reported: object = None

    @property
    def next_at(self) -> float:
        return min(self._renew_at, self._check_at)

    def run_if_due(self, *, stopping: bool) -> None:
        now = time.monotonic()
        if now < self.next_at:
            return
        # The Queues page should not wait for a renewal to show that something has gone wrong.
        condition = stopping, [(e.pid, e.draining, e.answering) for e in self._pool.executors]
        if now >= self._renew_at or condition != self._reported:
            options, status = self._options, self._status(stopping)
            heartbeat = Heartbeat(
                self._worker, options.queues, options.slots, options.lease, status
            )
            get_store().renew(heartbeat)
            self._renew_at, self._reported = now + options.renewal_interval, condition
        if now >= self._check_at:
            self._pass_on_cancels()
            self._check_at = now + CHECK_INTERVAL

    def _pass_on_cancels(self) -> None:
        """Tell the handlers whose job was cancelled, or given to another worker, to stop."""
        held = get_store().held_by(self._worker) if self._pool.running else {}
        for ref in self._pool.running:
            if held.get(ref, True):
                self._pool.cancel(ref, by_operator=ref in held)

    def _status(self, stopping: bool) -> dict[str, Any]:
        executors = [
            {
                "pid": executor.pid,
                "isolated": executor.isolated,
                "jobs": len(executor.assignments),
                "memory": executor.memory(),
                "draining": executor.draining and not executor.isolated,
                "answering": executor.answering,
            }
            for executor in self._pool.executors
        ]
        return {
            "stopping": stopping,
            "memory": resident_memory(os.getpid()),
            "executors": executors,
            "limited_types": [*rules.by_type()],
            "schedules": sorted(declared),
        }
