"""One worker process: its threads, from start to stop."""

import logging
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial

from jobs.signals import job_dead_lettered
from jobs.store.wake import can_notify
from jobs.worker.connections import own_connection
from jobs.worker.dispatcher import LAST_WRITES, Dispatcher
from jobs.worker.listener import listen
from jobs.worker.maintenance import Maintenance
from jobs.worker.options import Options
from jobs.worker.recording import announce_dead_letters
from jobs.worker.thread_pool import ThreadPool

logger = logging.getLogger("jobs.worker")

# Seconds that an exit waits for maintenance, and for the receivers of a signal.
WIND_DOWN = 10.0


class WorkerProcess:
    def __init__(self, options: Options) -> None:
        self.options = options
        # Containers share host names and process ids, and leases are renewed by this name.
        self.name = f"{socket.gethostname()[:255]}:{os.getpid()}:{secrets.token_hex(4)}"
        self.dispatcher = Dispatcher(self.name, options, self._announce)
        self._maintenance = Maintenance(self.name, self._announce, self.dispatcher.wake)
        self._alerts = ThreadPool("alert")

    def stop(self, requests: int = 1) -> None:
        """The first request starts the grace period, and the second ends it."""
        self.dispatcher.stop(self.options.grace if requests == 1 else 0)

    def run(self) -> None:
        """Work until stopped, until a burst is over, or until the process has to be replaced."""
        options, done = self.options, threading.Event()
        queues = ", ".join(options.queues) or "every queue"
        work = f"{options.concurrency} at once from {queues}" if options.concurrency else "no jobs"
        logger.info("Worker %s started, and runs %s.", self.name, work)
        self._alerts.grow_to(1)
        if options.burst:
            self._wait(_start("maintenance", self._catch_up))
        helpers = [_start("maintenance", partial(self._maintenance.run, done))]
        if can_notify() and options.concurrency and not options.burst:
            helpers.append(_start("listener", partial(listen, self.dispatcher.wake, done)))
        try:
            self._wait(_start("dispatcher", self.dispatcher.run))
        finally:
            done.set()
            wait(helpers, WIND_DOWN)
            self._alerts.close(WIND_DOWN)
        logger.info("Worker %s stopped.", self.name)

    def _catch_up(self) -> None:
        with own_connection():
            while self._maintenance.round() and not self.dispatcher.stopping:
                pass

    def _wait(self, thread: Future[None]) -> None:
        """The main thread only waits, so that it is always free to take a signal."""
        told = False
        while not wait([thread], 0.1).done:
            if self.dispatcher.stopping and not told:
                told = True
                message = "Stopping. Running jobs have %g s; a second signal releases them now."
                logger.info(message, self.options.grace)
            if time.monotonic() > self.dispatcher.release_at + LAST_WRITES + 1:
                logger.warning("The database does not answer. Leases will run out by themselves.")
                self.dispatcher.abandoned = True
                return
        thread.result()

    def _announce(self, ids: list[int]) -> None:
        """Receivers may be slow, so they get a thread of their own."""
        if ids and job_dead_lettered.has_listeners():
            self._alerts.submit(partial(announce_dead_letters, ids))


def _start(name: str, target: Callable[[], None]) -> Future[None]:
    future: Future[None] = Future()

    def run() -> None:
        try:
            target()
        except BaseException as error:
            future.set_exception(error)
        else:
            future.set_result(None)

    threading.Thread(target=run, name=f"backwave-{name}", daemon=True).start()
    return future
