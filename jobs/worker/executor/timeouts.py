"""Measuring an attempt against its timeout, without the time that a neighbour held it up."""

import math
import threading
import time
from contextlib import suppress

# A thread that wakes less late than this has only met ordinary scheduling.
_TOLERANCE = 0.01


class StallMeter:
    """Adds up how long an executor's threads could not run, from how late one of them wakes."""

    def __init__(self) -> None:
        # One attribute, so that another thread never sees half of a change.
        self._total_and_due = 0.0, math.inf

    def expect_wake(self, seconds: float) -> None:
        """Called by the measuring thread each time before it sleeps."""
        now = time.monotonic()
        self._total_and_due = self.total(now), now + seconds + _TOLERANCE

    def total(self, now: float) -> float:
        """It includes a stall that the measuring thread has not woken from yet."""
        total, due = self._total_and_due
        return total + max(now - due, 0)


class Timer:
    """The time that an attempt has left. Make it on the thread that runs the handler."""

    def __init__(self, timeout: float, stalls: StallMeter, *, has_thread: bool = True) -> None:
        self.blocked_loop = 0.0
        """The seconds for which its own code kept the event loop from turning."""
        self.had_neighbours = False
        """Until another job shares the executor, any stall is the attempt's own doing."""
        self._timeout = timeout
        self._stalls = stalls
        self._started = time.monotonic()
        self._stalled_before = stalls.total(self._started)
        self._thread = threading.get_ident() if has_thread else None
        self._cpu_before = self._cpu_time()

    def left(self) -> float:
        now = time.monotonic()
        elapsed = now - self._started
        if self.had_neighbours and elapsed >= self._timeout:
            unstalled = elapsed - (self._stalls.total(now) - self._stalled_before)
            # The thread that held the GIL gets no allowance for it.
            elapsed = max(unstalled + self.blocked_loop, self._cpu_time() - self._cpu_before)
        return self._timeout - elapsed

    def _cpu_time(self) -> float:
        with suppress(AttributeError):  # macOS cannot read another thread's clock.
            if self._thread:
                return time.clock_gettime(time.pthread_getcpuclockid(self._thread))
        return 0
