"""Recovering the jobs of dead workers, without taking those of workers that were only held up."""

import time
from datetime import datetime

from django.db import Error

from jobs.core.steps import ThisWorker
from jobs.db.outage import MAX_RETRY_DELAY
from jobs.store import get_store
from jobs.store.recover import find_lost, lease_expiries
from jobs.worker.dispatcher.results import write_results

# Seconds for which a lease must stay expired while the job table takes writes. A live owner that
# was held up tries again sooner than that, even if this worker started too late to see the cause.
CONFIRM = MAX_RETRY_DELAY + 0.25
# The same after this worker was held up too: the owner may first have to find its connection dead.
CONFIRM_AFTER_OUTAGE = 5.0
# A look at the job table that takes longer than this was held up by a lock.
SLOW = 0.5


class Recovery:
    def __init__(self, worker: ThisWorker) -> None:
        self._worker = worker
        # By a job's id and its lease's expiry, so that a renewal starts the wait again.
        self._recover_at: dict[tuple[int, datetime | None], float] = {}
        self._not_before = 0.0

    def step(self) -> bool:
        """Recover what is confirmed lost, and say whether any attempt awaits confirmation."""
        began = time.monotonic()
        try:
            lost = find_lost(except_worker=self._worker.name)
            expiries = lease_expiries() if lost else {}
            if lost:
                get_store().wait_for_writers()
        except Error:
            self._not_before = time.monotonic() + CONFIRM_AFTER_OUTAGE
            raise
        now = time.monotonic()
        if now - began > SLOW:
            self._not_before = now + min(now - began + CONFIRM, CONFIRM_AFTER_OUTAGE)
        by_lease = {(r.job_id, expiries.get(r.job_id)): r for r in lost}
        self._recover_at = {lease: self._recover_at.get(lease, now + CONFIRM) for lease in by_lease}
        confirmed = [
            by_lease[lease]
            for lease, at in self._recover_at.items()
            if now >= max(at, self._not_before)
        ]
        if confirmed:
            dead_letters, _ = write_results(confirmed)
            self._worker.announce(dead_letters)
            self._worker.wake()
            get_store().wake_workers()
        return len(confirmed) < len(lost)
