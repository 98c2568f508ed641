"""Threads for users' code."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue

from jobs.codec.encoding import error_type_of
from jobs.db.outage import discard_connections

logger = logging.getLogger("jobs.worker")

# Seconds. Tasks this short are quicker one after the other than on a thread each.
SHORT_TASK = 0.0005
CHECK_INTERVAL = 0.005


class ThreadPool:
    """Runs each task on a thread of its own, unless waking a thread would cost more than the task.

    After very short tasks, one thread starts on the next batch. If it falls behind, eight times as
    many join at each check. The owner calls ``dispatch`` after ``submit``, and then every
    ``CHECK_INTERVAL`` while tasks are waiting.
    """

    def __init__(self, name: str, *, daemon: bool) -> None:
        self.waiting: deque[Callable[[], None]] = deque()
        self._name = name
        self._daemon = daemon
        self._size = 0
        self._working: set[int] = set()
        # Each True sends one idle thread to work through the tasks, and False ends it.
        self._wake_ups: SimpleQueue[bool] = SimpleQueue()
        self._short_tasks_done = 0
        self._check_at: float | None = None
        self._wave = 1

    def submit(self, *tasks: Callable[[], None]) -> None:
        if not self.waiting:
            self._check_at = None
        self.waiting.extend(tasks)

    def postpone_check(self) -> None:
        self._check_at = time.monotonic() + 2 * CHECK_INTERVAL

    def dispatch(self, max_threads: int) -> None:
        now, waiting = time.monotonic(), len(self.waiting)
        if not waiting or now < (self._check_at or now):
            return
        is_new_batch, self._check_at = self._check_at is None, now + CHECK_INTERVAL
        short_tasks, self._short_tasks_done = self._short_tasks_done, 0
        if is_new_batch:
            self._wave = 1 if short_tasks else waiting
        elif short_tasks < CHECK_INTERVAL / SHORT_TASK:
            self._wave = min(self._wave * 8, waiting)
        else:
            return
        for _ in range(min(self._wave, waiting - self._wake_ups.qsize())):
            self._wake_ups.put(True)
        while self._size < min(max_threads, len(self._working) + self._wake_ups.qsize()):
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
                discard_connections()
            self._working.discard(threading.get_ident())
        self.close()  # For the next thread.

    def _run_next(self) -> bool:
        try:
            task = self.waiting.popleft()
        except IndexError:
            return False
        started = time.monotonic()
        try:
            task()
        except BaseException as error:
            logger.error("A %s thread raised %s.", self._name, error_type_of(error))
        self._short_tasks_done += time.monotonic() - started < SHORT_TASK
        return True
