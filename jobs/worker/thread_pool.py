"""Threads for users' code."""

import logging
import threading
from collections.abc import Callable
from queue import SimpleQueue

from jobs.encoding import error_type_of
from jobs.worker.connections import close_connections, recycle_connections

logger = logging.getLogger("jobs.worker")


class ThreadPool:
    """A pool whose threads are daemons, because a handler may never return."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._tasks: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []

    def grow_to(self, size: int) -> None:
        while len(self._threads) < size:
            name = f"backwave-{self._name}-{len(self._threads) + 1}"
            thread = threading.Thread(target=self._serve, name=name, daemon=True)
            thread.start()
            self._threads.append(thread)

    def submit(self, task: Callable[[], None]) -> None:
        self._tasks.put(task)

    def close(self, timeout: float) -> None:
        """Let the threads end once their tasks are done, and wait that long for each."""
        for _ in self._threads:
            self._tasks.put(None)
        for thread in self._threads:
            thread.join(timeout)

    def _serve(self) -> None:
        while task := self._tasks.get():
            try:
                task()
            except Exception as error:
                logger.error("A %s thread raised %s.", self._name, error_type_of(error))
            del task
            recycle_connections()
        close_connections()
