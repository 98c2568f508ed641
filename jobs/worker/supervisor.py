"""``--processes``: several worker processes, each replaced when it dies."""

import contextlib
import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable

from jobs.worker.stopping import signals_held

logger = logging.getLogger("jobs.worker")

SUPERVISED = "BACKWAVE_SUPERVISED"
REPLACE_ME = 75
"""The exit status of a child that left a handler running."""

MAX_RESTART_DELAY = 10.0
# A child that lived this many seconds did not die of a fault in its start.
SETTLED = 10.0


def own_command() -> list[str]:
    return [sys.executable, *sys.orig_argv[1:]]


class _Child:
    """One place in the supervisor, and the process that holds it now."""

    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self.finished = False
        self._start_at = self._delay = 0.0
        self._told = 0

    def tend(self, *, burst: bool, stop_requests: int) -> None:
        now = time.monotonic()
        if self.process is None:
            self.finished = stop_requests > 0
            if not self.finished and now >= self._start_at:
                self._start_at = now
                with signals_held():
                    self.process = subprocess.Popen(
                        own_command(),
                        stdin=subprocess.PIPE,
                        bufsize=0,
                        env=os.environ | {SUPERVISED: "1"},
                    )
            return
        assert self.process.stdin
        if (status := self.process.poll()) is None:
            # Not by signal: Ctrl-C reaches the children too, and would then count twice.
            with contextlib.suppress(OSError):
                self.process.stdin.write(b"." * (stop_requests - self._told))
            self._told = stop_requests
            return
        self.process.stdin.close()
        pid, self.process = self.process.pid, None
        self.finished = stop_requests > 0 or (burst and status == 0)
        if not self.finished:
            logger.warning("Worker process %s ended with status %s. Replacing it.", pid, status)
            healthy = status == REPLACE_ME or now - self._start_at > SETTLED
            self._delay = 0 if healthy else min(self._delay * 2 or 0.1, MAX_RESTART_DELAY)
            self._start_at = now + self._delay


class Supervisor:
    def __init__(self, processes: int, *, burst: bool) -> None:
        self._children = [_Child() for _ in range(processes)]
        self._burst = burst
        self._stop_requests = 0

    def stop(self, requests: int) -> None:
        self._stop_requests = requests

    def run(self) -> None:
        while children := [child for child in self._children if not child.finished]:
            for child in children:
                child.tend(burst=self._burst, stop_requests=self._stop_requests)
            time.sleep(0.05)


def obey_supervisor(stop: Callable[[int], None]) -> None:
    """In a child: each byte from the supervisor is a request to stop, and so is its death."""
    orders = os.dup(0)
    # A program that a handler starts must not read the orders.
    with open(os.devnull) as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)

    def listen() -> None:
        requests = 0
        while os.read(orders, 1):
            requests += 1
            stop(requests)
        stop(1)

    threading.Thread(target=listen, name="backwave-orders", daemon=True).start()
