"""Threads for users' code."""

import logging
import threading
from collections.abc import Callable
from queue import SimpleQueue

from jobs.encoding import error_type_of
from jobs.worker.connections import close_connections, recycle_connections

logger = logging.getLogger("jobs.worker")


class ThreadPool:
    """A pool that only grows, and cleans up Django's connections after each task."""

    def __init__(self, name: str, *, daemon: bool) -> None:
        self._name = name
        self._daemon = daemon
        self._tasks: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._size = 0

    def grow_to(self, size: int) -> None:
        while self._size < size:
            self._size += 1
            name = f"backwave-{self._name}-{self._size}"
            threading.Thread(target=self.serve, name=name, daemon=self._daemon).start()

    def submit(self, task: Callable[[], None]) -> None:
        self._tasks.put(task)

    def close(self) -> None:
        self._tasks.put(None)

    def serve(self) -> None:
        """Run tasks on the calling thread until the pool is closed."""
        while task := self._tasks.get():
            try:
                task()
            except BaseException as error:
                logger.error("A %s thread raised %s.", self._name, error_type_of(error))
            del task
            recycle_connections()
        self.close()  # For the next thread.
        close_connections()
