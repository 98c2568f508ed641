"""The event loop that an executor's async handlers share."""

import asyncio
import contextvars
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from django.db.backends.signals import connection_created
from django.dispatch import receiver

from jobs.client.context import JobContext
from jobs.client.current import current_job
from jobs.db.outage import discard_connections
from jobs.worker.executor.timeouts import StallMeter

TICK = 0.02
MAX_THREADS = 10_000


@receiver(connection_created)
def _note_connection(**_: object) -> None:
    """An async job that never connects needs no thread to close its connections on."""
    if context := current_job():
        context._has_connected = True


class _Threads(ThreadPoolExecutor):
    """For ``asyncio.to_thread`` and the like. They serve every job, so they keep no connection."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        def call() -> Any:
            try:
                return fn(*args, **kwargs)
            finally:
                discard_connections()

        return super().submit(call)


class SharedLoop:
    """It runs on a thread of its own. Its methods are for the other threads."""

    def __init__(self) -> None:
        self.stalls = StallMeter()
        self._loop = asyncio.new_event_loop()
        self._loop.set_default_executor(_Threads(MAX_THREADS, "backwave-async"))
        self._loop.set_task_factory(self._make_task)
        self._owners: WeakKeyDictionary[asyncio.Task[Any], JobContext] = WeakKeyDictionary()
        self._jobs: set[asyncio.Task[None]] = set()
        self._ticked_at: float | None = None
        self._is_closed = False
        self.thread = threading.Thread(target=self._serve, name="backwave-loop", daemon=True)
        self.thread.start()

    def start(self, job: Coroutine[Any, Any, None], owner: JobContext) -> None:
        if threading.current_thread() is self.thread:
            self._start(job, owner)
        else:
            self._loop.call_soon_threadsafe(self._start, job, owner)

    def still_for(self) -> float:
        """The seconds since the loop last turned, while it has jobs."""
        ticked_at = self._ticked_at
        return time.monotonic() - ticked_at if ticked_at else 0

    def holder(self) -> JobContext | None:
        """The job whose code it is running."""
        task = asyncio.current_task(self._loop)
        return self._owners.get(task) if task else None

    def close(self) -> None:
        self._is_closed = True
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _serve(self) -> None:
        while not self._is_closed:
            # A handler's task can stop the loop, as by sys.exit(). The other jobs still need it.
            with suppress(SystemExit, KeyboardInterrupt):
                self._loop.run_forever()
        for task in (left := asyncio.all_tasks(self._loop)):
            task.cancel()
        if left:
            self._loop.run_until_complete(asyncio.wait(left, timeout=1))
        self._loop.close()

    def _start(self, job: Coroutine[Any, Any, None], owner: JobContext) -> None:
        task = asyncio.Task(job, loop=self._loop, context=contextvars.Context())
        self._owners[task] = owner
        self._jobs.add(task)
        task.add_done_callback(self._jobs.discard)
        if self._ticked_at is None:
            self._tick()

    def _tick(self) -> None:
        self._ticked_at = time.monotonic() if self._jobs else None
        self.stalls.expect_wake(TICK if self._jobs else float("inf"))
        if self._jobs:
            self._loop.call_later(TICK, self._tick)

    def _make_task(self, loop: Any, coroutine: Any, **options: Any) -> asyncio.Task[Any]:
        task = asyncio.Task(coroutine, loop=loop, **options)
        if owner := current_job():
            self._owners[task] = owner
        return task
