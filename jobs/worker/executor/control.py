"""An executor: it runs handlers, backoff functions and signal receivers for the dispatcher.

It never writes a job's row and holds no lease, so nothing that goes wrong here can lose one.
"""

import selectors
import sys
import threading
import time
from collections.abc import Callable
from functools import partial

from jobs.alerts.checking import announce_alerts
from jobs.client import registry
from jobs.client.keys import rule_of
from jobs.client.registry import Finder
from jobs.codec.encoding import encode_error, error_type_of
from jobs.codec.frames import Trace, stack_trace
from jobs.core import lifecycle
from jobs.db.dedicated import untraced
from jobs.store.claim import Claim
from jobs.store.results import AttemptRef
from jobs.worker import messages
from jobs.worker.announcing import DeadLetterAnnouncer
from jobs.worker.channel import ExecutorEnd
from jobs.worker.executor import thread_pool
from jobs.worker.executor.attempt import RunningAttempt
from jobs.worker.executor.reporting import ReportingContext
from jobs.worker.executor.thread_pool import ThreadPool
from jobs.worker.executor.timeouts import StallMeter
from jobs.worker.messages import Command, Finished

HEARTBEAT_INTERVAL = 0.25
# How often the control thread wakes while jobs run, to measure stalls and enforce timeouts.
WAKE_INTERVAL = 0.02
# While more jobs wait, the dispatcher is woken for this many results, and writes them meanwhile.
RESULTS_PER_WAKE_UP = 100


class Executor:
    """``serve`` is the control thread. It reads messages and watches timeouts, and runs no job."""

    def __init__(
        self, channel: ExecutorEnd, *, find: Finder = registry.find, daemon: bool = False
    ) -> None:
        self.threads = ThreadPool("job", daemon=daemon)
        self._channel = channel
        self._find = find
        self._announcer = ThreadPool("signal", daemon=daemon)
        self._stalls = StallMeter()
        self._contexts: dict[AttemptRef, ReportingContext] = {}
        # Attempts that arrive together start together.
        self._arrived: dict[AttemptRef, Callable[[], None]] = {}
        # Attempts with a timeout, and the id of each one's thread.
        self._timed: dict[AttemptRef, tuple[RunningAttempt, int]] = {}
        # Jobs whose thread is busy. It includes those that timed out and go on running.
        self._busy: set[AttemptRef] = set()
        self._announcing: dict[messages.News, None] = {}  # An ordered set.
        self._dead_letters = DeadLetterAnnouncer()
        self._unread_results = 0

    def serve(self, *, start_threads: bool = True) -> bool:
        """Work until told to exit, which returns True, or until the dispatcher closes the channel.

        Without ``start_threads``, jobs run on the thread that calls ``threads.serve``.
        """
        heartbeat_at = 0.0
        self._channel.send(messages.Heartbeat({}))
        self._channel.wake_dispatcher()
        with selectors.DefaultSelector() as selector:
            selector.register(self._channel.sockets.commands, selectors.EVENT_READ)
            while self._channel.is_open:
                if self._timed:
                    self._enforce_timeouts()
                if (now := time.monotonic()) >= heartbeat_at:
                    heartbeat_at = now + HEARTBEAT_INTERVAL
                    left = {ref: each.time_until_stuck() for ref, (each, _) in self._timed_now()}
                    self._channel.send(messages.Heartbeat(left))
                    for context in self._contexts.copy().values():
                        if context.has_reported:
                            context.flush()
                if self._unread_results and not self.threads.waiting:
                    self._wake_dispatcher()
                self._announcer.dispatch(1)
                if self._channel.is_full:
                    self.threads.postpone_check()  # More threads would only wait there too.
                self.threads.dispatch(len(self._busy) if start_threads else 0)
                wait = WAKE_INTERVAL if self._busy else HEARTBEAT_INTERVAL
                if self.threads.waiting or self._unread_results:
                    wait = thread_pool.CHECK_INTERVAL
                self._stalls.expect_wake(wait)
                for message in self._channel.receive() if selector.select(wait) else ():
                    if isinstance(message, messages.Exit):
                        return True
                    self._handle(message)
                if self._arrived:
                    self._start_arrived()
                self._stalls.expect_wake(0)
        for context in list(self._contexts.values()):
            context._interrupt()
        return False

    def close(self) -> None:
        """Let each thread end once its work is done."""
        self.threads.close()
        self._announcer.close()

    def _handle(self, message: Command) -> None:
        match message:
            case Claim():
                self._accept(message, None)
            case messages.ConcludeTimeout(claim, stack):
                self._accept(claim, stack)
            case messages.CancelAttempt(ref, by_operator):
                if context := self._contexts.get(ref):
                    context._interrupt(by_operator=by_operator)
            case messages.Announce(news):
                self._announcing[news] = None
                self._note_neighbours()
                self._announcer.submit(partial(self._announce, news))

    def _accept(self, claim: Claim, timeout_stack: Trace | None) -> None:
        context = ReportingContext(claim, self._channel)
        self._contexts[context.ref] = context
        self._arrived[context.ref] = partial(self._run, claim, context, timeout_stack)

    def _start_arrived(self) -> None:
        self._busy.update(self._arrived)
        self._note_neighbours()
        self.threads.submit(*self._arrived.values())
        self._arrived.clear()

    def _run(self, claim: Claim, context: ReportingContext, timeout_stack: Trace | None) -> None:
        ref = context.ref
        try:
            attempt = RunningAttempt(claim, self._find(claim.wire_name), context, self._stalls)
            if timeout_stack is not None:
                finished = attempt.conclude(attempt.timed_out(timeout_stack))
            elif (rule := rule_of(attempt.handler)) and not claim.is_admitted:
                self._channel.send(messages.NeedsLimit(claim.wire_name, rule))
                finished = Finished(ref, lifecycle.released(run_alone=claim.alone))
            elif attempt.handler and attempt.handler.isolated and not claim.isolated:
                self._channel.send(messages.NeedsIsolation(claim.wire_name))
                finished = Finished(ref, lifecycle.released()._replace(isolate=True))
            else:
                if attempt.timer:
                    self._timed[ref] = attempt, threading.get_ident()
                    attempt.timer.had_neighbours = self._is_shared()
                    self._channel.send(messages.Heartbeat({ref: attempt.time_until_stuck()}))
                finished = attempt.run()
        except BaseException as error:
            # A fault of our own, or no memory left. The job must not stay running.
            failure = lifecycle.failed(error_type_of(error), retry_in=None)
            finished = Finished(ref, failure, encode_error("The outcome was unreadable."))
        self._timed.pop(ref, None)
        self._busy.discard(ref)
        # Whoever takes the context out reports the attempt: this thread, or the control thread.
        if self._contexts.pop(ref, None):
            if context.has_reported:
                context.flush()
            if finished.transition is lifecycle.SUCCEEDED:
                self._channel.send(messages.Succeeded(ref, finished.output, time.monotonic()))
            else:
                self._channel.send(finished._replace(at=time.monotonic()))
            self._unread_results += 1
            if not self.threads.waiting or self._unread_results >= RESULTS_PER_WAKE_UP:
                self._wake_dispatcher()
        else:
            self._channel.send(messages.Stopped(ref))

    def _wake_dispatcher(self) -> None:
        self._unread_results = 0
        self._channel.wake_dispatcher()

    def _announce(self, news: messages.News) -> None:
        try:
            with untraced():
                if isinstance(news, int):
                    self._dead_letters.announce(news, self._announcing)
                else:
                    announce_alerts([news])
        finally:
            self._announcing.pop(news, None)
            self._channel.send(messages.Announced())
            self._wake_dispatcher()

    def _timed_now(self) -> list[tuple[AttemptRef, tuple[RunningAttempt, int]]]:
        # copy() is atomic, and the handlers' threads change the dict.
        return list(self._timed.copy().items())

    def _is_shared(self) -> bool:
        return len(self._busy) + len(self._announcing) > 1

    def _note_neighbours(self) -> None:
        if self._timed and self._is_shared():
            for _, (attempt, _) in self._timed_now():
                assert attempt.timer
                attempt.timer.had_neighbours = True

    def _enforce_timeouts(self) -> None:
        for ref, (attempt, thread) in self._timed_now():
            if attempt.time_until_stuck() <= 0 and (context := self._contexts.pop(ref, None)):
                self._timed.pop(ref, None)
                attempt.is_abandoned = True
                frame = sys._current_frames().get(thread)
                stack = stack_trace(frame, attempt.handler_module) if frame else Trace()
                context._captures_log = False
                context.flush()
                self._channel.send(messages.TimedOut(ref, stack))
                self._wake_dispatcher()
                context._interrupt()
