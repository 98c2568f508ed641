"""Threads for users' code."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue

from jobs.encoding import error_type_of
from jobs.worker.connections import close_connections, recycle_connections

logger = logging.getLogger("jobs.worker")

CHECK_INTERVAL = 0.001
# Threads that start this many tasks between two checks would not be faster with more of them.
ENOUGH_PROGRESS = 3


class ThreadPool:
    """Runs tasks on as few threads as keep up with them, and on one each if they take any time.

    Very short tasks are quicker one after the other, since waking a thread costs more than they
    do. So one thread starts, and four times as many at each check that finds too little progress.
    The owner calls ``dispatch`` after ``submit``, and every ``CHECK_INTERVAL`` while tasks wait.
    """

    def __init__(self, name: str, *, daemon: bool) -> None:
        self.waiting: deque[Callable[[], None]] = deque()
        self._name = name
        self._daemon = daemon
        self._size = 0
        self._working: set[int] = set()
        # Each True sends one idle thread to work through the tasks, and False ends it.
        self._wake_ups: SimpleQueue[bool] = SimpleQueue()
        self._submitted = self._taken_at_check = 0
        self._check_at = 0.0
        self._last_wave, self._next_wave = 0, 1

    def submit(self, task: Callable[[], None]) -> None:
        if not self.waiting:
            self._check_at, self._taken_at_check = 0, self._submitted
            self._last_wave, self._next_wave = 0, 1
        self._submitted += 1
        self.waiting.append(task)

    def dispatch(self, max_threads: int) -> None:
        now, waiting = time.monotonic(), len(self.waiting)
        if not waiting or now < self._check_at:
            return
        taken = self._submitted - waiting
        progress = taken - self._taken_at_check
        self._check_at, self._taken_at_check = now + CHECK_INTERVAL, taken
        # A thread that has just been woken takes one task, whether or not that blocks.
        keeps_up, self._last_wave = progress - self._last_wave >= ENOUGH_PROGRESS, 0
        if keeps_up:
            return
        self._last_wave = max(min(self._next_wave, waiting - self._wake_ups.qsize()), 0)
        for _ in range(self._last_wave):
            self._wake_ups.put(True)
        self._next_wave = min(self._next_wave * 4, waiting)
        while self._size < max_threads and self._size < len(self._working) + self._wake_ups.qsize():
            self._size += 1
            name = f"backwave-{self._name}-{self._size}"
            threading.Thread(target=self.serve, name=name, daemon=self._daemon).start()

    def close(self) -> None:
        self._wake_ups.put(False)

    def serve(self) -> None:
        """Run tasks on the calling thread until the pool is closed."""
        while self._wake_ups.get():
            self._working.add(threading.get_ident())
            while self._run_next():
                recycle_connections()
            self._working.discard(threading.get_ident())
        self.close()  # For the next thread.
        close_connections()

    def _run_next(self) -> bool:
        try:
            task = self.waiting.popleft()
        except IndexError:
            return False
        try:
            task()
        except BaseException as error:
            logger.error("A %s thread raised %s.", self._name, error_type_of(error))
        return True
