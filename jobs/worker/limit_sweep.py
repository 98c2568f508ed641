"""Freeing the held jobs that no dispatcher is looking after.

Their key's last job may have been lost or cancelled, or their limit changed or removed.
"""

import time
from collections.abc import Callable, Sequence

from jobs import db
from jobs.client import registry
from jobs.client.keys import limited_by
from jobs.limits import name_in
from jobs.models import Job, Worker
from jobs.store.limits import freeing, lines
from jobs.store.limits.lines import Served
from jobs.store.wake import wake_workers

KEYS_PER_STEP = 1000
FORGET_INTERVAL = 60.0


class Sweep:
    def __init__(self, queues: Sequence[str] | None) -> None:
        """``queues`` is ``None`` for a worker that runs no jobs, and empty for every queue."""
        self._queues = queues
        self._after = ""
        self._confirmed: set[str] = set()
        self._forget_at = time.monotonic() + FORGET_INTERVAL

    def step(self, wake: Callable[[], None]) -> bool:
        """For the maintenance loop."""
        if freed := self._free_next():
            wake_workers()
            wake()
        if time.monotonic() >= self._forget_at and not freeing.forget_unused_keys():
            self._forget_at = time.monotonic() + FORGET_INTERVAL
            self._confirmed.clear()
        return freed >= lines.BATCH

    def free(self) -> int:
        """Look at every key once, and return how many jobs that freed."""
        freed = self._free_next()
        while self._after:
            freed += self._free_next()
        return freed

    def _free_next(self) -> int:
        first_jobs = lines.list_held_keys(self._after, KEYS_PER_STEP)
        self._after = max(first_jobs) if len(first_jobs) == KEYS_PER_STEP else ""
        freed = sum(map(freeing.free_all, self._outdated(first_jobs)))
        known = registry.limits_by_name()
        if limits := {key: known[name_in(key)] for key in first_jobs if name_in(key) in known}:
            freed += freeing.free_first(limits, Served.read(self._queues))
        return freed

    def _outdated(self, first_jobs: dict[str, int]) -> list[str]:
        """The keys that this worker's code would not give, and that no other worker keeps."""
        ids = [id for key, id in first_jobs.items() if key not in self._confirmed]
        if self._queues is None or not ids:
            return []
        live = Worker.objects.filter(expires_at__gt=db.now()).values_list("status", flat=True)
        elsewhere = {name for status in live for name in (status or {}).get("limits", ())}
        elsewhere -= registry.limits_by_name().keys()
        jobs = Job.objects.filter(id__in=ids)
        jobs = jobs.filter(queue__in=self._queues) if self._queues else jobs
        outdated, keys = [], {id: key for key, id in first_jobs.items()}
        for id, wire_name, payload in jobs.values_list("id", "wire_name", "_payload").iterator(50):
            key, limited = keys[id], limited_by(registry.declared(wire_name), payload)
            if limited and limited.key == key:
                self._confirmed.add(key)
            elif name_in(key) not in elsewhere:
                outdated.append(key)
        return outdated
