"""Threads for users' code."""

import logging
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Optional

from jobs.codec.encoding import error_type_of
from jobs.db.outage import discard_connections

logger = logging.getLogger("jobs.worker")

Task = Callable[[], Optional["Task"]]
"""It may return the next task for its thread."""


class ThreadPool:
    """Starts a thread whenever none is idle, up to ``size``. Each task finds its thread as new."""

    def __init__(self, name: str, size: float, *, daemon: bool) -> None:
        self._name, self._size, self._daemon = name, size, daemon
        self._tasks: SimpleQueue[Task | None] = SimpleQueue()
        self._lock = threading.Lock()
        self._started = self._unfinished = 0

    def submit(self, task: Task) -> None:
        with self._lock:
            self._unfinished += 1
            if self._started < min(self._unfinished, self._size):
                self._started += 1
                name = f"backwave-{self._name}-{self._started}"
                threading.Thread(target=self.serve, name=name, daemon=self._daemon).start()
        self._tasks.put(task)

    def close(self) -> None:
        self._tasks.put(None)

    def serve(self) -> None:
        """Run tasks on the calling thread until the pool is closed."""
        task: Task | None
        while task := self._tasks.get():
            while task is not None:
                try:
                    task = task()
                except BaseException as error:
                    logger.error("A %s thread raised %s.", self._name, error_type_of(error))
                    task = None
                discard_connections()
            with self._lock:
                self._unfinished -= 1
        self.close()  # For the next thread.
