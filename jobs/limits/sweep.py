"""Freeing the held jobs that no dispatcher is looking after.

Their key's last job may have been lost or cancelled, or their limit changed or removed.
"""

import time
from collections.abc import Callable, Sequence

from jobs import db
from jobs.client import registry
from jobs.core.limit import name_in
from jobs.limits import freeing, lines, rules
from jobs.models import Worker
from jobs.store import get_store
from jobs.store.secret import protector
from jobs.store.waiting import BATCH

KEYS_PER_STEP = 1000
FORGET_INTERVAL = 60.0


class Sweep:
    def __init__(self, queues: Sequence[str] | None) -> None:
        """``queues`` is ``None`` for a worker that runs no jobs, and empty for every queue."""
        self._queues = queues
        self._after = ""
        self._checked: set[str] = set()
        self._limited_elsewhere: set[str] = set()
        self._forget_at = time.monotonic() + FORGET_INTERVAL

    def step(self, wake: Callable[[], None]) -> bool:
        """For the maintenance loop."""
        if freed := self._free_next():
            get_store().wake_workers()
            wake()
        if time.monotonic() >= self._forget_at and not freeing.forget_unused_keys():
            self._forget_at = time.monotonic() + FORGET_INTERVAL
            self._checked.clear()
        return freed >= BATCH

    def free(self) -> int:
        """Look at every key once, and return how many jobs that freed."""
        freed = self._free_next()
        while self._after:
            freed += self._free_next()
        return freed

    def _free_next(self) -> int:
        keys = lines.list_keys(self._after, KEYS_PER_STEP)
        self._after = keys[-1] if len(keys) == KEYS_PER_STEP else ""
        freed = self._free_outdated(keys) if keys and self._queues is not None else 0
        known = rules.by_name(rules.by_type())
        if limits := {key: known[name_in(key)] for key in keys if name_in(key) in known}:
            freed += freeing.free_first(limits)
        return freed

    def _free_outdated(self, keys: list[str]) -> int:
        """Free the jobs to which this worker's code would give another key, or none."""
        live = Worker.objects.filter(expires_at__gt=db.now()).values_list("status", flat=True)
        limited = {name for status in live for name in (status or {}).get("limited_types", ())}
        known = rules.by_type()
        if (elsewhere := limited - known.keys()) != self._limited_elsewhere:
            self._limited_elsewhere, self._checked = elsewhere, set()
        unchecked, freed = {*keys} - self._checked, 0
        if not unchecked:
            return 0
        with db.writing():
            protect = protector()
        for key, wire_name, queue, payload in freeing.sample_held_jobs(unchecked):
            rule = known.get(wire_name)
            # A worker that would not run the job may simply lack its code.
            would_run = registry.declared(wire_name) or not self._queues or queue in self._queues
            now = rule and rule.apply(payload)
            if (
                would_run
                and wire_name not in elsewhere
                and not (now and protect(now.key) == protect(key))
            ):
                freed += freeing.free_batch(key, wire_name, queue)
                unchecked.discard(key)
        self._checked |= unchecked
        return freed
