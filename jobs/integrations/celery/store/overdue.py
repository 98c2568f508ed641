"""Closing Celery jobs that no process will report on again. It needs no Celery."""

import time
from collections.abc import Callable

from jobs.conf import config
from jobs.integrations.celery.store.recording import write_reports
from jobs.integrations.celery.store.reports import Overdue
from jobs.integrations.celery.store.tasks import find_overdue

BATCH = 200


class Sweeper:
    """Finds runs whose lease has run out, and messages that expired unseen."""

    def __init__(self, on_dead_letters: Callable[[list[int]], None]) -> None:
        self.on_dead_letters = on_dead_letters
        self.last_seen: float | None = None
        self.resume_at = 0.0

    def sweep(self) -> bool:
        """Close one batch, and say whether more may remain."""
        refs = find_overdue(BATCH)
        if not (self._database_was_reachable() and refs):
            return False
        self.on_dead_letters(write_reports([Overdue(ref=ref) for ref in refs]).dead_letters)
        return len(refs) >= BATCH

    def _database_was_reachable(self) -> bool:
        """After an outage every lease has run out, so live workers first get time to renew."""
        now, allowance = time.monotonic(), config().celery_lease.total_seconds() / 2
        if self.last_seen is not None and now - self.last_seen > max(allowance, 5):
            self.resume_at = now + allowance
        self.last_seen = now
        return now >= self.resume_at
