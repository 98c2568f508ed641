"""Storing the progress and the logs of a worker's running attempts."""

import time

from jobs.store import get_store
from jobs.store.statements import batches
from jobs.worker.dispatcher.pool import ExecutorPool

WRITE_INTERVAL = 0.75
MAX_BATCH = 1000


class LiveWriter:
    def __init__(self, pool: ExecutorPool) -> None:
        self._pool = pool
        self._write_at = 0.0

    def run_if_due(self) -> None:
        if (now := time.monotonic()) < self._write_at:
            return
        self._write_at = now + WRITE_INTERVAL
        changed = [(a, a.update()) for a in self._pool.running.values() if a.has_news]
        for batch in batches(changed, MAX_BATCH, lambda pair: len(pair[1].log or "")):
            get_store().update_running([update for _, update in batch])
            for assignment, _ in batch:
                assignment.has_new_progress = assignment.has_new_log = False
