"""The dispatcher's executors: starting and replacing them, and collecting their results."""

import logging
import math
import selectors
import socket
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from jobs.codec.frames import Trace
from jobs.store.claim import Claim
from jobs.store.results import AttemptRef, AttemptResult
from jobs.worker import messages
from jobs.worker.dispatcher import supervision
from jobs.worker.dispatcher.assignment import Assignment
from jobs.worker.dispatcher.distributor import Distributor
from jobs.worker.dispatcher.executor_handle import ExecutorHandle
from jobs.worker.launcher import Launcher
from jobs.worker.messages import Command
from jobs.worker.options import Options
from jobs.worker.processes import describe_exit

logger = logging.getLogger("jobs.worker")

SUPERVISE_INTERVAL = 0.1
# After this many executors in a row have failed to start, the worker gives up.
MAX_FAILED_STARTS = 5
RESTART_DELAY = 1.0


class ExecutorsCannotStart(Exception):
    pass


class ExecutorPool:
    """It never waits for an executor. Only ``wake`` is for other threads and signal handlers."""

    def __init__(self, options: Options, launcher: Launcher | None) -> None:
        self.executors: list[ExecutorHandle] = []
        self.running: dict[AttemptRef, Assignment] = {}
        self.was_woken = False
        self._options = options
        self._launcher = launcher
        self._results: list[AttemptResult] = []
        self._distributor = Distributor(partial(self._fill, 1), self._send, options.max_jobs)
        self.unannounced = self._distributor.news
        self._failed_starts = 0
        self._start_at = self._supervise_at = 0.0
        self._selector = selectors.DefaultSelector()
        self._wake_reader, self._wake_writer = socket.socketpair()
        self._wake_writer.setblocking(False)
        self._selector.register(self._wake_reader, selectors.EVENT_READ)

    @property
    def is_idle(self) -> bool:
        return not (self.running or self.unannounced) and all(e.is_idle for e in self.executors)

    def room(self) -> tuple[int, int]:
        """How many more jobs it can start now, and how many of those may be isolated.

        The first is negative while it holds jobs that were claimed ahead.
        """
        if not any(e.heard_at and not e.draining for e in self.executors):
            return 0, 0
        isolated = sum(len(e.assignments) for e in self.executors if e.isolated)
        return self._options.slots - len(self.running), self._options.max_isolated - isolated

    @property
    def may_claim_ahead(self) -> bool:
        """Each shared executor fills its own slots, so no job may be running elsewhere."""
        is_running_elsewhere = any(e.draining and e.assignments for e in self.executors)
        return not is_running_elsewhere and any(
            e.heard_at and not e.draining for e in self.executors
        )

    def wake(self) -> None:
        with suppress(OSError):
            self._wake_writer.send(b".")

    def start(self, claims: Iterable[Claim]) -> None:
        """Run the attempts of claims that have committed."""
        for claim in claims:
            assignment = self.running[claim.ref] = Assignment(claim)
            if not claim.isolated:
                self._distributor.attempts.append((assignment, None))
            elif executor := self._start_executor(isolated=True):
                executor.assignments[claim.ref] = assignment
                self._send(executor, [messages.Run([claim[:]], math.inf)])
            else:
                self._finish([assignment.released()])
        self._distributor.distribute()

    def cancel(self, ref: AttemptRef, *, by_operator: bool) -> None:
        """Tell the handler to stop."""
        for executor in self.executors:
            assignment = executor.assignments.get(ref)
            if assignment and assignment.cancelled_at == math.inf:
                assignment.cancelled_at = time.monotonic()
                assignment.cancelled_by_operator = by_operator
                self._send(executor, [messages.CancelAttempt(ref, by_operator)])

    def hand_back_all(self) -> None:
        """Kill the executors that still run jobs, and hand those jobs back."""
        for executor in [each for each in self.executors if each.assignments or each.overrunning]:
            self._remove(executor)
        self._distributor.attempts.clear()
        self._finish([assignment.released() for assignment in self.running.values()])

    def poll(self, timeout: float, *, keep_full: bool = True) -> list[AttemptResult]:
        """Wait up to ``timeout`` for anything to happen, and return the results that are in."""
        if self._results or self.unannounced or self._distributor.attempts:
            timeout = 0 if self._results else min(timeout, SUPERVISE_INTERVAL)
        # Executors are judged as of now: after a pause in the wait, later messages are unread.
        now = time.monotonic()
        for ready, events in self._selector.select(timeout):
            if ready.data is None:
                self._wake_reader.recv(4096)
                self.was_woken = True
            elif events & selectors.EVENT_WRITE:
                self._send(ready.data, [])
            if ready.data and events & selectors.EVENT_READ:
                ready.data.channel.clear_wake_ups()
                self._receive(ready.data)
        if now >= self._supervise_at:
            self._supervise_at = now + SUPERVISE_INTERVAL
            for executor in list(self.executors):
                self._receive(executor)
            for executor in list(self.executors):
                self._supervise(executor, now)
        self._end_drained(time.monotonic())
        if keep_full and self._options.concurrency:
            self._fill(self._options.processes)
        self._distributor.distribute()
        results, self._results = self._results, []
        return results

    def close(self, timeout: float) -> None:
        """Give idle executors that long to exit by themselves, and kill the rest."""
        deadline = time.monotonic() + timeout
        for executor in list(self.executors):
            executor.draining = True
            if not executor.is_idle:
                self._remove(executor)
        self.unannounced.clear()
        self._distributor.attempts.clear()
        while self.executors and time.monotonic() < deadline:
            self.poll(0.01, keep_full=False)
        for executor in list(self.executors):
            self._remove(executor)
        for each in (self._selector, self._wake_reader, self._wake_writer):
            each.close()

    def _fill(self, size: int) -> list[ExecutorHandle]:
        """The shared executors that take work, after starting more if they are under ``size``."""
        shared = [executor for executor in self.executors if not executor.draining]
        while len(shared) < size and (executor := self._start_executor(isolated=False)):
            shared.append(executor)
        return shared

    def _start_executor(self, *, isolated: bool) -> ExecutorHandle | None:
        if time.monotonic() < self._start_at:
            return None
        try:
            executor = ExecutorHandle(
                self._launcher, None if isolated else self._options.concurrency
            )
        except (OSError, EOFError) as error:
            self._note_failed_start(str(error))
            return None
        self.executors.append(executor)
        self._selector.register(executor.channel.sockets.commands, selectors.EVENT_READ, executor)
        return executor

    def _note_failed_start(self, cause: str) -> None:
        logger.warning("An executor could not start: %s.", cause)
        self._failed_starts += 1
        self._start_at = time.monotonic() + RESTART_DELAY
        if self._failed_starts >= MAX_FAILED_STARTS and not self.running:
            raise ExecutorsCannotStart(f"Executors cannot start: {cause}.")

    def _send(self, executor: ExecutorHandle, batch: list[Command]) -> None:
        events = selectors.EVENT_READ | (
            0 if executor.channel.send(batch) else selectors.EVENT_WRITE
        )
        self._selector.modify(executor.channel.sockets.commands, events, executor)

    def _receive(self, executor: ExecutorHandle) -> None:
        was_starting, finished = executor.heard_at is None, len(self._results)
        self._take_reports(executor)
        if was_starting and executor.heard_at is not None:
            self._failed_starts, self.was_woken = 0, True
        limit = self._options.max_memory
        if not executor.channel.is_open:
            self._on_exit(executor)
        elif limit and len(self._results) > finished and not executor.draining:
            executor.draining = executor.memory() > limit

    def _take_reports(self, executor: ExecutorHandle) -> None:
        results, timed_out = executor.read_reports()
        self._finish(results)
        self._distributor.attempts += timed_out

    def _supervise(self, executor: ExecutorHandle, now: float) -> None:
        executor.answering = not executor.is_silent(now)
        if not executor.answering and not executor.draining:
            cause = "does not answer"
            if executor.blocker is not None:
                cause = f"has its event loop blocked by {executor.blocker or 'a callback'}"
            logger.warning("Executor %s %s. Another takes new work.", executor.pid, cause)
            executor.draining = True
        if not executor.answering:
            self._finish(executor.take_unstarted(now))
        if assignment := supervision.silently_timed_out(executor, now):
            stack = Trace(executor.dump_stacks())
            self._distributor.attempts += executor.time_out(assignment, stack)
        elif supervision.ignores_cancel(executor, now, self._options):
            self._remove(executor)
            self._finish([each.stopped() for each in executor.assignments.values()])
        elif supervision.is_wedged(executor, now, self._options):
            self._remove(executor)
            self._lose_jobs(executor, "stopped answering while a job was past its timeout")

    def _end_drained(self, now: float) -> None:
        for executor in [e for e in self.executors if e.draining and e.is_idle]:
            is_late = now > executor.exit_requested_at + self._options.grace + 1
            if executor.had_timeout or is_late:
                self._remove(executor)
            elif executor.exit_requested_at == math.inf:
                executor.exit_requested_at = now
                self._send(executor, [messages.Exit()])

    def _on_exit(self, executor: ExecutorHandle) -> None:
        cause = describe_exit(self._remove(executor))
        if executor.heard_at is None:
            self._finish([each.released() for each in executor.assignments.values()])
            self._note_failed_start(f"it {cause}")
        elif executor.exit_requested_at == math.inf:
            self._lose_jobs(executor, cause)

    def _lose_jobs(self, executor: ExecutorHandle, cause: str) -> None:
        logger.warning("Executor %s %s.", executor.pid, cause)
        self._finish(executor.lost_results(cause))

    def _remove(self, executor: ExecutorHandle) -> int | None:
        """Kill an executor, and return its exit status. Its assignments are left to the caller."""
        self.executors.remove(executor)
        self._selector.unregister(executor.channel.sockets.commands)
        status = executor.kill()
        # What it sent before it died still counts.
        self._take_reports(executor)
        if self._launcher:
            self._finish(executor.take_unstarted(math.inf))
        executor.channel.close()
        self._distributor.attempts += executor.overrunning.values()
        # A receiver may have heard of the first dead letter already.
        self.unannounced.extend(list(executor.announcements)[1:])
        return status

    def _finish(self, results: list[AttemptResult]) -> None:
        for result in results:
            del self.running[result.ref]
            result.ended_at = result.ended_at or time.monotonic()
        self._results += results
