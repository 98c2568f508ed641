"""An executor's attempts: each waits for a slot, and then runs on a thread or on the event loop."""

import inspect
import math
import sys
import threading
import time
from collections import deque
from dataclasses import dataclass
from functools import partial

from asgiref.sync import ThreadSensitiveContext, sync_to_async

from jobs.client.keys import rule_of
from jobs.client.registry import Finder, Handler
from jobs.codec.encoding import encode_error, error_type_of
from jobs.codec.frames import Trace, stack_trace
from jobs.core import lifecycle
from jobs.db.outage import discard_connections
from jobs.store.claim import Claim
from jobs.store.results import AttemptRef
from jobs.worker import messages
from jobs.worker.channel import ExecutorEnd
from jobs.worker.executor.attempt import RunningAttempt
from jobs.worker.executor.event_loop import TICK, SharedLoop
from jobs.worker.executor.reporting import ReportingContext
from jobs.worker.executor.thread_pool import Task, ThreadPool
from jobs.worker.executor.timeouts import StallMeter
from jobs.worker.executor.wrappers import load_wrappers
from jobs.worker.messages import Finished

# Jobs that arrive together and end within this many seconds share the dispatcher's next commit.
TOGETHER = 0.002


@dataclass(slots=True)
class _Job:
    claim: Claim
    context: ReportingContext
    start_by: float


class Runner:
    """Attempts start in the order of their arrival, which the dispatcher relies on.

    Without ``slots``, the one attempt runs on the thread that calls ``threads.serve``.
    """

    def __init__(
        self, channel: ExecutorEnd, slots: int | None, find: Finder, *, daemon: bool
    ) -> None:
        self.threads = ThreadPool("job", math.inf if slots else 0, daemon=daemon)
        self.stalls = StallMeter()
        self.contexts: dict[AttemptRef, ReportingContext] = {}
        self.unread_results = 0
        self.has_other_work = False
        """Signal receivers are running, which can hold up an attempt as another can."""
        self._channel, self._find, self._shares_loop = channel, find, bool(slots)
        self._lock = threading.Lock()
        self._waiting: deque[_Job] = deque()
        # A handler that timed out and goes on running still has its slot.
        self._slots = self._free = slots or 1
        # Attempts with a timeout, and the id of each one's thread.
        self._timed: dict[AttemptRef, tuple[RunningAttempt, int]] = {}
        self._async: dict[str, Handler] = {}
        self._loop: SharedLoop | None = None
        self._loop_stalled = self._added_at = 0.0
        self._just_added = 0

    @property
    def is_busy(self) -> bool:
        return self._free < self._slots

    @property
    def is_gathering(self) -> bool:
        return self.is_busy and time.monotonic() < self._added_at + TOGETHER

    def add(self, claims: list[Claim], start_by: float) -> None:
        self._added_at, self._just_added = time.monotonic(), len(claims)
        for claim in claims:
            context = self.contexts[claim.ref] = ReportingContext(claim, self._channel)
            self._waiting.append(_Job(claim, context, start_by if claim.is_ahead else math.inf))
        while job := self._next(has_slot=False):
            if task := self._route(job):
                self.threads.submit(task)
        self.note_neighbours()

    def conclude_timeout(self, claim: Claim, stack: Trace) -> None:
        """It runs no handler, and so needs no slot."""
        context = self.contexts[claim.ref] = ReportingContext(claim, self._channel)

        def conclude() -> None:
            try:
                attempt = RunningAttempt(claim, self._find(claim.wire_name), context, self.stalls)
                finished = attempt.conclude(attempt.timed_out(stack))
            except BaseException as error:
                finished = _unreadable(claim, error)
            self._report(context, finished)

        self.threads.submit(conclude)

    def watch(self) -> None:
        """For the control thread: hand back what has waited too long, and enforce timeouts."""
        if self._waiting:
            with self._lock:
                self._drop_late()
        # No result waits long for jobs that take more time than was expected.
        waited = time.monotonic() - self._added_at
        if self.unread_results and waited >= (TICK if self._waiting else TOGETHER):
            self.wake_dispatcher()
        if self._loop:
            self._blame_loops_holder(self._loop)
        for ref, (attempt, thread) in self._timed.copy().items():
            if attempt.time_until_stuck() <= 0 and (context := self.contexts.pop(ref, None)):
                self._abandon(attempt, context, thread)

    def heartbeat(self, silence: float) -> messages.Heartbeat:
        if self._loop and self._loop.still_for() > silence:
            holder = self._loop.holder()
            return messages.Heartbeat({}, holder.wire_name if holder else "")
        timed = self._timed.copy().items()
        return messages.Heartbeat({ref: each.time_until_stuck() for ref, (each, _) in timed})

    def note_neighbours(self) -> None:
        if self._timed and self._is_shared():
            for attempt, _ in self._timed.copy().values():
                assert attempt.timer
                attempt.timer.had_neighbours = True

    def wake_dispatcher(self) -> None:
        self.unread_results = 0
        self._channel.wake_dispatcher()

    def close(self) -> None:
        """Let each thread end once its work is done."""
        self._waiting.clear()
        self.threads.close()
        if self._loop:
            self._loop.close()

    def _next(self, *, has_slot: bool) -> _Job | None:
        """The job that gets a slot. The caller gives up the one that it has."""
        with self._lock:
            self._free += has_slot
            self._drop_late()
            if not (self._free and self._waiting):
                return None
            self._free -= 1
            return self._waiting.popleft()

    def _drop_late(self) -> None:
        while self._waiting and self._waiting[0].start_by < time.monotonic():
            context = self._waiting.popleft().context
            self._report(context, Finished(context.ref, lifecycle.UNSTARTED))

    def _route(self, job: _Job | None) -> Task | None:
        """Start it on the event loop, or return the task for a thread."""
        if not job:
            return None
        if (handler := self._async.get(job.claim.wire_name)) and self._loop:
            self._loop.start(self._run_on_loop(job, handler, self._loop), job.context)
            return None
        return partial(self._run_on_thread, job)

    def _run_on_thread(self, job: _Job) -> Task | None:
        began_at = None
        try:
            # Finding a handler may import it, so the first of an async type comes here too.
            handler = self._find(job.claim.wire_name)
            if handler and self._shares_loop and handler.is_async:
                with self._lock:
                    self._loop = self._loop or SharedLoop()
                self._async[job.claim.wire_name] = handler
                return self._route(job)
            if not (finished := self._refusal(job.claim, handler)):
                attempt = self._begin(job, handler, self.stalls)
                began_at, finished = attempt.began_at, attempt.run()
        except BaseException as error:
            finished = _unreadable(job.claim, error)
        self._report(job.context, finished, began_at)
        return self._route(self._next(has_slot=True))

    async def _run_on_loop(self, job: _Job, handler: Handler, loop: SharedLoop) -> None:
        began_at = time.monotonic()
        try:
            if not (finished := self._refusal(job.claim, handler)):
                # Its synchronous code gets a thread of its own, once there is any.
                async with ThreadSensitiveContext():
                    finished = await self._await(job, handler, loop)
        except BaseException as error:
            finished = _unreadable(job.claim, error)
        self._report(job.context, finished, began_at)
        if task := self._route(self._next(has_slot=True)):
            self.threads.submit(task)

    async def _await(self, job: _Job, handler: Handler, loop: SharedLoop) -> Finished:
        def run_wrapped() -> Finished:
            try:
                return self._begin(job, handler, loop.stalls).run()
            finally:
                discard_connections()

        if load_wrappers() or not inspect.iscoroutinefunction(handler.function):
            return await sync_to_async(run_wrapped)()
        attempt = self._begin(job, handler, loop.stalls, has_thread=False)
        finished = await attempt.arun()
        # After an error, a call that it no longer waits for may yet connect.
        if job.context._has_connected or attempt.error is not None:
            await sync_to_async(discard_connections)()
        return finished

    def _refusal(self, claim: Claim, handler: Handler | None) -> Finished | None:
        """If the dispatcher does not know what the type needs, tell it, and hand the job back."""
        if (rule := rule_of(handler)) and not claim.is_admitted:
            self._channel.send(messages.NeedsLimit(claim.wire_name, rule))
            return Finished(claim.ref, lifecycle.released(run_alone=claim.alone))
        if handler and handler.isolated and not claim.isolated:
            self._channel.send(messages.NeedsIsolation(claim.wire_name))
            return Finished(claim.ref, lifecycle.released()._replace(isolate=True))
        return None

    def _begin(
        self, job: _Job, handler: Handler | None, stalls: StallMeter, *, has_thread: bool = True
    ) -> RunningAttempt:
        attempt = RunningAttempt(job.claim, handler, job.context, stalls, has_thread=has_thread)
        if attempt.timer:
            self._timed[job.context.ref] = attempt, threading.get_ident() if has_thread else 0
            attempt.timer.had_neighbours = self._is_shared()
            self._channel.send(messages.Heartbeat({job.context.ref: attempt.time_until_stuck()}))
        return attempt

    def _report(
        self, context: ReportingContext, finished: Finished, began_at: float | None = None
    ) -> None:
        ref, now = context.ref, time.monotonic()
        self._timed.pop(ref, None)
        # Whoever takes the context out reports the attempt: its own thread, or the control thread.
        if not self.contexts.pop(ref, None):
            self._channel.send(messages.Stopped(ref))
            return
        if context.has_reported:
            context.flush()
        if finished.transition is lifecycle.SUCCEEDED and not finished.follow_ups:
            self._channel.send(messages.Succeeded(ref, finished.output, began_at or now, now))
        else:
            self._channel.send(finished._replace(began_at=began_at, at=now))
        self.unread_results += 1
        is_early = self.unread_results < self._just_added and now < self._added_at + TOGETHER
        # The dispatcher writes these and claims again while the other half runs.
        if self.unread_results >= len(self._waiting) and not is_early:
            self.wake_dispatcher()

    def _is_shared(self) -> bool:
        return self._slots - self._free + self.has_other_work > 1

    def _blame_loops_holder(self, loop: SharedLoop) -> None:
        before, self._loop_stalled = self._loop_stalled, loop.stalls.total(time.monotonic())
        holder = loop.holder() if loop.still_for() > 2 * TICK else None
        attempt, _ = (
            self._timed.get((holder.job_id, holder.attempt), (None, 0)) if holder else (None, 0)
        )
        if attempt and attempt.timer:
            attempt.timer.blocked_loop += self._loop_stalled - before

    def _abandon(self, attempt: RunningAttempt, context: ReportingContext, thread: int) -> None:
        self._timed.pop(context.ref, None)
        attempt.is_abandoned = True
        if self._loop and self._loop.holder() is context:
            thread = self._loop.thread.ident or 0
        frame = sys._current_frames().get(thread)
        stack = stack_trace(frame, attempt.handler_module) if frame else Trace()
        context._captures_log = False
        context.flush()
        self._channel.send(messages.TimedOut(context.ref, stack))
        self.wake_dispatcher()
        context._interrupt()


def _unreadable(claim: Claim, error: BaseException) -> Finished:
    """A fault of our own, or no memory left. The job must not stay running."""
    failure = lifecycle.failed(error_type_of(error), retry_in=None)
    return Finished(claim.ref, failure, encode_error("The outcome was unreadable."))
