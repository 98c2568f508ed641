"""A small process that renews a worker's leases while the worker cannot.

One long call into C, such as a regular expression, can hold Python's interpreter lock past any
lease, and then no thread of that process runs. The worker sends a pulse at each renewal. When one
is late and the worker is neither dead nor stopped, this process renews in its place.

It runs as a script and loads no Django, so that it starts at once and stays small.
"""

import contextlib
import json
import math
import os
import signal
import subprocess
import sys
import threading
import time
from importlib import import_module
from queue import Empty, SimpleQueue
from typing import Any


class StandIn:
    """The worker's end. ``orders`` are the keyword arguments of ``_serve``."""

    def __init__(self, **orders: object) -> None:
        self._orders = orders | {"parent": os.getpid()}
        self._process: subprocess.Popen[bytes] | None = None

    def pulse(self, timeout_in: float) -> None:
        """Say that the worker runs, and in how many seconds the first of its jobs times out."""
        lines: list[object] = [timeout_in]
        if self._process is None or self._process.poll() is not None:
            self.close()
            command = [sys.executable, "-P", __file__]
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0)
            # Through the pipe, because the orders hold the database's password.
            lines.insert(0, self._orders | {"path": list(map(str, sys.path))})
        assert self._process.stdin
        with contextlib.suppress(OSError):
            self._process.stdin.write("".join(f"{json.dumps(line)}\n" for line in lines).encode())

    def close(self) -> None:
        if process := self._process:
            with process:
                process.kill()
            self._process = None


def _serve(
    *,
    parent: int,
    path: list[str],
    driver: str,
    parameters: dict[str, Any],
    statements: list[str],
    values: dict[str, Any],
    interval: float,
    lease: float,
    supervised: bool,
) -> None:
    pulses: SimpleQueue[float] = SimpleQueue()
    threading.Thread(target=_read_pulses, args=[pulses], daemon=True).start()
    sys.path[:] = path
    connect, psutil = import_module(driver).connect, import_module("psutil")
    process, give_up_at, wait = psutil.Process(parent), math.inf, interval
    while process.is_running():
        with contextlib.suppress(Empty):
            timeout_in = pulses.get(timeout=wait)
            give_up_at, wait = time.monotonic() + max(timeout_in, 0) + lease, interval * 1.5
            continue
        wait = interval
        # Whatever fails here is tried again in a moment, and at worst the leases run out.
        with contextlib.suppress(Exception):
            if process.status() in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE):
                give_up_at = max(give_up_at, time.monotonic() + lease)
            elif time.monotonic() < give_up_at:
                with contextlib.closing(connect(**parameters)) as connection:
                    for statement in statements:
                        connection.execute(statement, values)
            elif supervised:
                process.kill()


def _read_pulses(pulses: SimpleQueue[float]) -> None:
    for line in sys.stdin:
        pulses.put(json.loads(line))
    os._exit(0)


if __name__ == "__main__":
    # A signal to the whole group begins the worker's grace period, and leases must outlast it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if orders := sys.stdin.readline():
        _serve(**json.loads(orders))
    os._exit(0)
