"""The dispatcher's process: its threads, from start to stop."""

import logging
import os
import secrets
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from functools import partial

from jobs.alerts.alerting import Alerting
from jobs.conf import config
from jobs.core.steps import ThisWorker
from jobs.schedules.scheduler import Scheduler
from jobs.signals import alert_changed
from jobs.store import get_store
from jobs.worker.dispatcher.listener import listen
from jobs.worker.dispatcher.loop import EXECUTOR_EXIT, LAST_WRITES, Dispatcher
from jobs.worker.dispatcher.maintenance import Maintenance
from jobs.worker.launcher import Launcher
from jobs.worker.options import Options

logger = logging.getLogger("jobs.worker")

# Seconds that an exit waits for a maintenance step to end.
WIND_DOWN = 10.0
HEALTH_INTERVAL = 1.0
SWITCH_INTERVAL = 0.0001


class WorkerProcess:
    """Without a ``launcher``, handlers run on threads of this process."""

    def __init__(self, options: Options, launcher: Launcher | None = None) -> None:
        self.options = options
        # Containers share host names and process ids, and leases are renewed by this name.
        self.name = f"{socket.gethostname()[:255]}:{os.getpid()}:{secrets.token_hex(4)}"
        self.dispatcher = Dispatcher(self.name, options, launcher, self._quiet_since)
        queues = options.queues if options.slots else None
        self._maintenance = Maintenance(
            ThisWorker(self.name, queues, self.dispatcher.wake, self.dispatcher.announce)
        )
        self._alerting = Alerting(
            self.name, partial(self.dispatcher.announce, signal=alert_changed)
        )
        self._scheduler = Scheduler(self.name, self.dispatcher.wake)
        self._touched_at = 0.0

    def stop(self, requests: int = 1) -> None:
        """The first request starts the grace period, and the second ends it."""
        self.dispatcher.stop(self.options.grace if requests == 1 else 0)

    def run(self) -> None:
        """Work until stopped, or until a burst is over."""
        options, done = self.options, threading.Event()
        queues = ", ".join(options.queues) or "every queue"
        work = f"{options.slots} at once from {queues}" if options.slots else "no jobs"
        logger.info("Worker %s started, and runs %s.", self.name, work)
        if options.burst:
            catch_up = partial(self._maintenance.catch_up, lambda: self.dispatcher.stopping)
            self._wait(_start("maintenance", catch_up))
            self._wait(_start("schedules", self._scheduler.run_once))
        helpers = [_start("maintenance", partial(self._maintenance.run, done))]
        if not options.burst:
            helpers.append(_start("schedules", partial(self._scheduler.run, done)))
        # Most bursts are over before then, and check once at their end.
        first_wait = config().alert_interval.total_seconds() if options.burst else 0
        helpers.append(_start("alerts", partial(self._alerting.run, done, first_wait=first_wait)))
        if get_store().can_notify() and options.slots and not options.burst:
            helpers.append(_start("listener", partial(listen, self.dispatcher.wake, done)))
        try:
            self._wait(_start("dispatcher", self.dispatcher.run))
        finally:
            done.set()
            wait(helpers, WIND_DOWN)
        if options.burst and not self.dispatcher.stopping:
            self._wait(_start("alerts", self._alerting.finish_burst))
        logger.info("Worker %s stopped.", self.name)

    def _quiet_since(self) -> float:
        return self._maintenance.quiet_since

    def _wait(self, thread: Future[None]) -> None:
        """The main thread only waits, so that it is always free to take a signal."""
        told = False
        while not wait([thread], 0.1).done:
            self._touch_health_file()
            if self.dispatcher.stopping and not told:
                told = True
                message = "Stopping. Running jobs have %g s; a second signal releases them now."
                logger.info(message, self.options.grace)
            if time.monotonic() > self.dispatcher.hand_back_at + LAST_WRITES + EXECUTOR_EXIT:
                logger.warning("The database does not answer. Leases will run out by themselves.")
                return
        thread.result()

    def _touch_health_file(self) -> None:
        """Only while the dispatcher's loop turns. A database that is down does not stop that."""
        if (
            self.options.health_file
            and self.dispatcher.looped_at > self._touched_at + HEALTH_INTERVAL
        ):
            self._touched_at = self.dispatcher.looped_at
            with suppress(OSError):  # The probe then fails, which is the right report.
                self.options.health_file.touch()


@contextmanager
def quick_thread_switches() -> Iterator[None]:
    """For a process that runs no handlers.

    The dispatcher gives up the GIL several times in each round. With Python's default, it then
    waits 5 ms each time that the maintenance thread is computing.
    """
    default = sys.getswitchinterval()
    sys.setswitchinterval(SWITCH_INTERVAL)
    try:
        yield
    finally:
        sys.setswitchinterval(default)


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
