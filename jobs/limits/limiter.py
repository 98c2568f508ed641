"""A worker's part in limits: admitting its candidates, and freeing the jobs that are next."""

import heapq
import math
import time
from collections.abc import Iterable, Sequence

from jobs.codec.crypto import FERNET
from jobs.core.limit import name_in
from jobs.limits import rules
from jobs.limits.admission import Admission, admit
from jobs.store.claim import Claim, ClaimRequest
from jobs.store.results import AttemptRef

# How many waiting keys one transaction takes on.
MAX_KEYS = 1000


class Limiter:
    """For the dispatcher. It looks at a key again as soon as it knows that there may be room."""

    def __init__(self, worker: str, lease: float, queues: Sequence[str] = ()) -> None:
        self._declared = rules.by_type()
        self._request = ClaimRequest(worker, queues, 0, lease)
        self._running: dict[AttemptRef, str] = {}
        self._due: set[str] = set()
        self._timers: list[tuple[float, str]] = []
        self._timed: set[str] = set()

    @property
    def types(self) -> list[str]:
        return [*self._declared | rules.learned]

    @property
    def has_work(self) -> bool:
        """Whether one of its jobs has ended since the last ``run``."""
        return bool(self._due)

    @property
    def next_at(self) -> float:
        return 0 if self._due else self._timers[0][0] if self._timers else math.inf

    def note_ended(self, attempts: Iterable[AttemptRef]) -> None:
        if self._running:
            self._due.update(key for each in attempts if (key := self._running.pop(each, None)))

    def run(self, candidates: Sequence[Claim]) -> tuple[list[Claim], Admission]:
        """The candidates that have begun their attempts, and what else was done."""
        now = time.monotonic()
        while self._timers and self._timers[0][0] <= now:
            _, key = heapq.heappop(self._timers)
            self._timed.discard(key)
            self._due.add(key)
        by_type = self._declared | rules.learned
        by_name = rules.by_name(by_type)
        limits = {key: by_name[name_in(key)] for key in list(self._due)[:MAX_KEYS]}
        keyed = []
        for claim in candidates:
            limited = by_type[claim.wire_name].apply(claim.payload)
            limits[limited.key] = limited.limit
            keyed.append((claim, limited.key))
        if not limits:
            return [], Admission()
        admission = admit(limits, keyed, self._request)
        self._due -= limits.keys() - admission.unsettled
        for key in admission.next_room_in.keys() - self._timed:
            heapq.heappush(self._timers, (time.monotonic() + admission.next_room_in[key], key))
            self._timed.add(key)
        started = [
            c._replace(is_admitted=True) for c in candidates if c.job_id in admission.started
        ]
        if admission.lacks_secret:
            # They fail as any job does that this worker cannot decrypt.
            started = [claim._replace(payload=FERNET) for claim in started]
        self._running |= {claim.ref: admission.started[claim.job_id] for claim in started}
        return started, admission
