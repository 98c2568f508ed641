"""The thread that writes this process's reports, so that no task depends on our database.

It has a connection of its own. So a report never joins a caller's transaction, just as the
message that it describes does not.
"""

import atexit
import contextlib
import logging
import os
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from django import db

from jobs.codec.encoding import error_type_of
from jobs.conf import config
from jobs.integrations.celery import host_tests, writing
from jobs.integrations.celery.context import TaskContext
from jobs.integrations.celery.store.reports import Heartbeat, Report, Started

logger = logging.getLogger("jobs.celery")

BATCH_SIZE = 200
# How long a report that no task waits for is delayed, to share a transaction with later ones.
LINGER_SECONDS = 0.05
MAX_RENEWAL_INTERVAL = 5.0
# How long a run's progress, or its growing log, waits for the renewal that carries it.
NEWS_SECONDS = 1.0
RETRY_INTERVAL = 1.0
IDLE_SECONDS = 10.0
EXIT_SECONDS = 5.0
MAX_PENDING_BYTES = 64 * 1024 * 1024
REPORT_BYTES = 2000


class Recorder:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Start empty. After a fork, the parent's reports and runs are the parent's to write."""
        self._changed = threading.Condition()
        self._pending: deque[tuple[Report, int]] = deque()
        self._pending_bytes = 0
        self._running: dict[str, tuple[Started, TaskContext]] = {}
        self._heartbeats: set[Callable[[], Heartbeat]] = set()
        self._thread: threading.Thread | None = None
        # Counts of reports: accepted so far, written or dropped, and waited for by a caller.
        self._accepted = self._done = self._awaited = 0
        self._failures = self._dropped = self._forks = 0
        self._renew_at = self._retry_at = self._wakes_at = 0.0
        self._in_outage = self._flush_requested = False
        self._logged_errors: set[str] = set()

    def submit(self, report: Report, size: int = 0) -> None:
        """Queue a report whose text takes ``size`` bytes. Outside tests, this never blocks."""
        if not host_tests.is_running():
            self._accept(report, size)
        elif host_tests.may_record():
            # Nothing may be left to write, and no connection open, when the test ends.
            self._accept(report, size)
            self.flush(EXIT_SECONDS)

    def submit_all(self, reports: Sequence[tuple[Report, int]]) -> None:
        """Queue reports with their sizes, so that they share a transaction."""
        with self._changed:
            for report, size in reports:
                self.submit(report, size)

    def begin(self, report: Started, context: TaskContext) -> None:
        """Keep a run's lease until ``end``, and tell ``context`` what the record says."""
        with self._changed:
            if not self._running:
                self._renew_at = report.at + _renewal_interval()
            self._running[report.run.token] = report, context
            context.on_news = self._renew_soon
            self._wake_by(self._renew_at)

    def submit_and_wait(self, report: Report, size: int, max_wait: float) -> None:
        """Wait until the report, and all before it, is written. During an outage, do not wait."""
        with self._changed:
            self.submit(report, size)
            if not self._in_outage:
                target = self._awaited = self._accepted
                self._changed.notify_all()
                if not self._changed.wait_for(
                    lambda: self._done >= target or self._in_outage, max_wait
                ):
                    self._begin_outage("the database is slow")

    def keep_alive(self, heartbeat: Callable[[], Heartbeat]) -> None:
        """Write a worker's heartbeat now, and with every renewal until it says that it exited."""
        with self._changed:
            self._heartbeats.add(heartbeat)
            self._renew_at = 0.0
            self._wake_by(0.0)

    def has_pending(self) -> bool:
        return bool(self._pending)

    def end(self, token: str) -> None:
        with self._changed:
            self._running.pop(token, None)

    def flush(self, timeout: float) -> bool:
        """Write pending reports and close the connection. Give up after one failed write."""
        with self._changed:
            if self._thread in (None, threading.current_thread()):
                return not self._pending
            target, failures = self._accepted, self._failures
            self._awaited, self._retry_at, self._flush_requested = target, 0.0, True
            self._changed.notify_all()
            self._changed.wait_for(
                lambda: not self._flush_requested or self._failures > failures, timeout
            )
            return self._done >= target

    def close(self) -> None:
        if not self.flush(EXIT_SECONDS):
            self._begin_outage("the database is slow")

    def prepare_fork(self) -> None:
        """An SQLite connection that is open across a fork confuses the child's locks."""
        with self._changed:
            self._forks += 1
        if self._thread and not self._in_outage:
            self.flush(config().celery_max_delay.total_seconds())

    def resume_after_fork(self) -> None:
        with self._changed:
            self._forks -= 1
            self._changed.notify_all()

    @contextlib.contextmanager
    def suppress_errors(self) -> Iterator[None]:
        """Catch errors in recording, so that they never fail the task. Each is logged once."""
        try:
            yield
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            fault = f"{error_type_of(error)} at {place.filename}:{place.lineno}"
            if fault not in self._logged_errors:
                self._logged_errors.add(fault)
                logger.warning("A Celery task could not be fully recorded (%s).", fault)

    def _accept(self, report: Report, size: int) -> None:
        size += REPORT_BYTES
        with self._changed:
            if self._pending and self._pending_bytes + size > MAX_PENDING_BYTES:
                self._dropped += 1
                self._begin_outage("too many reports are waiting")
                return
            self._pending.append((report, size))
            self._pending_bytes += size
            self._accepted += 1
            self._wake_by(0.0 if len(self._pending) == BATCH_SIZE else report.at + LINGER_SECONDS)

    def _renew_soon(self) -> None:
        with self._changed:
            if self._running:
                self._renew_at = min(self._renew_at, time.monotonic() + NEWS_SECONDS)
                self._wake_by(self._renew_at)

    def _wake_by(self, moment: float) -> None:
        if not self._thread:
            thread = threading.Thread(
                target=self._write_loop, name="backwave-recorder", daemon=True
            )
            thread.start()
            self._thread = thread
        elif self._wakes_at > moment:
            self._wakes_at = 0.0
            self._changed.notify_all()

    def _write_loop(self) -> None:
        while True:
            if batch := self._next_batch():
                self._write(*batch)
                continue
            writing.disconnect()
            with self._changed:
                if self._done >= self._awaited:
                    self._flush_requested = False
                    self._changed.notify_all()
                    self._changed.wait_for(lambda: not self._forks or self._flush_requested)
                if not (self._pending or self._running or self._heartbeats):
                    self._thread = None
                    return

    def _next_batch(self) -> tuple[list[Report], bool] | None:
        """Wait for reports, and say whether renewals are due. ``None``: close the connection."""
        with self._changed:
            began = time.monotonic()
            while True:
                now, times = time.monotonic(), []
                renews = bool(self._running or self._heartbeats)
                # A heartbeat that was asked for at once is part of a flush.
                owes_heartbeat = self._heartbeats and not self._renew_at
                if self._flush_requested and self._done >= self._awaited and not owes_heartbeat:
                    return None
                if self._pending:
                    urgent = self._awaited > self._done or len(self._pending) >= BATCH_SIZE
                    times.append(now if urgent else self._pending[0][0].at + LINGER_SECONDS)
                if renews:
                    times.append(self._renew_at)
                due = max(min(times), self._retry_at) if times else began + IDLE_SECONDS
                if now >= due:
                    break
                # The first sleep is short, so that the end of a quick task need not wake us.
                self._wakes_at = (
                    min(due, began + LINGER_SECONDS) if now < began + LINGER_SECONDS else due
                )
                self._changed.wait(self._wakes_at - now)
                self._wakes_at = 0.0
            if not times:
                return None
            if renew := renews and now >= self._renew_at:
                self._renew_at = now + _renewal_interval()
            return [report for report, _ in islice(self._pending, BATCH_SIZE)], renew

    def _write(self, reports: list[Report], renew: bool) -> None:
        began = time.monotonic()
        with self._changed:
            running = list(self._running.values()) if renew else []
        renewals = [context.renewal(start) for start, context in running]
        try:
            if renew:
                self._write_heartbeats()
            results, dropped = writing.record([*reports, *renewals])
        except writing.UNREACHABLE as error:
            with self._changed:
                self._failures += 1
                self._retry_at = self._renew_at = time.monotonic() + RETRY_INTERVAL
                self._begin_outage(error_type_of(error))
                self._changed.notify_all()
            return
        with self._changed:
            for _ in reports:
                self._pending_bytes -= self._pending.popleft()[1]
            self._done += len(reports)
            if dropped:
                self._dropped += len(dropped)
                self._begin_outage(dropped[0])
            for recorded in results:
                for token, receipt in recorded.receipts.items():
                    if token in self._running:
                        self._running[token][1].receive(receipt)
            if self._in_outage and not dropped and (reports or renewals):
                self._end_outage(min(began, self._pending[0][0].at) if self._pending else began)
            self._changed.notify_all()
        if dead_letters := [id for recorded in results for id in recorded.dead_letters]:
            with self.suppress_errors():
                from jobs.worker.announcing import announce_dead_letters

                announce_dead_letters(dead_letters)

    def _write_heartbeats(self) -> None:
        """A heartbeat that fails is not repeated: the next one replaces it."""
        for read in self._heartbeats.copy():
            with self.suppress_errors(), contextlib.suppress(db.Error):
                heartbeat = read()
                if heartbeat.has_exited:
                    self._heartbeats.discard(read)
                writing.record_heartbeat(heartbeat)

    def _begin_outage(self, cause: str) -> None:
        """Note that reports are late or lost. Until the outage ends, tasks do not wait for us."""
        # Only an error's class is logged: a database's message may quote the row.
        with self._changed:
            already_in_outage, self._in_outage = self._in_outage, True
        if not already_in_outage:
            logger.warning(
                "Celery tasks are not being recorded (%s). They still run, and this process "
                "keeps their reports, as far as it can, to write them later.",
                cause,
            )

    def _end_outage(self, behind_since: float) -> None:
        if time.monotonic() - behind_since < config().celery_max_delay.total_seconds():
            logger.info("Celery tasks are being recorded again. Reports lost: %d.", self._dropped)
            self._in_outage, self._dropped = False, 0


def _renewal_interval() -> float:
    return min(config().celery_lease.total_seconds() / 3, MAX_RENEWAL_INTERVAL)


recorder = Recorder()
atexit.register(recorder.close)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=recorder.prepare_fork,
        after_in_parent=recorder.resume_after_fork,
        after_in_child=recorder.reset,
    )
