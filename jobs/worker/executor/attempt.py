"""One attempt: calling its handler, and deciding what its end means for the job."""

import asyncio
import contextvars
import inspect
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from asgiref.sync import async_to_sync

from jobs.client import log_capture
from jobs.client.arguments import restore_arguments
from jobs.client.context import JobContext
from jobs.client.current import running
from jobs.client.job_type import exponential_backoff
from jobs.client.registry import Handler
from jobs.codec.encoding import (
    decode_payload,
    encode_error,
    encode_exception,
    encode_output,
    error_type_of,
)
from jobs.codec.fingerprints import naming_error, origin_of
from jobs.codec.frames import Trace, exception_frames
from jobs.codec.tracebacks import describe_exception, original_exception
from jobs.conf import config
from jobs.core import lifecycle
from jobs.errors import (
    MAX_DELAY,
    InvalidPayload,
    Permanent,
    UndecryptableData,
    failures_in,
    is_cancellation,
    snooze_delay,
)
from jobs.store.claim import Claim
from jobs.worker.executor.timeouts import StallMeter, Timer
from jobs.worker.executor.wrappers import call_wrapped
from jobs.worker.forking import call_without_forking_back
from jobs.worker.messages import Finished

UNKNOWN_JOB_TYPE = "jobs.UnknownJobType"
ARGUMENT_MISMATCH = "jobs.ArgumentMismatch"
TIMED_OUT = "jobs.JobTimeout"
NEEDS_MAIN_THREAD = "The handler needs a main thread, so declare it with isolated=True."

# Seconds that an async handler gets to unwind after its timeout, before it counts as stuck.
UNWIND = 2.0
MAX_GRACE_DELAY = 60.0


class RunningAttempt:
    """Make it on the thread that will ``run`` it. Its timeout counts from then."""

    def __init__(
        self,
        claim: Claim,
        handler: Handler | None,
        context: JobContext,
        stalls: StallMeter,
        *,
        has_thread: bool = True,
    ) -> None:
        self.claim = claim
        self.context = context
        self.handler = handler
        self.began_at = time.monotonic()
        self.timer: Timer | None = None
        if handler and (
            seconds := claim.timeout or (handler.timeout and handler.timeout.total_seconds())
        ):
            self.timer = Timer(seconds, stalls, has_thread=has_thread)
        self.error: BaseException | None = None
        """What the handler raised, or why it could not run or its output be stored."""
        self.is_abandoned = False
        """Its timeout was reported while its thread went on, so its own end counts for nothing."""
        self._obeyed_cancel = False

    @property
    def handler_module(self) -> str:
        return self.handler.module if self.handler else ""

    def run(self) -> Finished:
        """Run the handler on this thread, with context variables of its own."""
        log_capture.start(self.context)
        finished = contextvars.Context().run(self._run)
        self.context._captures_log = False
        return self.conclude(finished)

    async def arun(self) -> Finished:
        """Run a coroutine function that has no wrappers, in a task with context of its own."""
        log_capture.start(self.context)
        if not (finished := self._read_arguments()):
            with running(self.context):
                self.context._begin_handler()
                result, error = await self._await(self._invoke)
            self._obeyed_cancel = self.context._has_seen_cancel
            finished = self._ended(result, error)
        self.context._captures_log = False
        return finished

    def conclude(self, finished: Finished) -> Finished:
        """Tell the handler's adapter how the attempt has ended."""
        if self.handler and self.handler.after_attempt and not self.is_abandoned:
            try:
                with running(self.context):
                    self.handler.after_attempt(self.context, finished)
            except Exception as error:
                self.context._warn(f"The attempt's end was not announced ({error_type_of(error)}).")
        return finished

    def time_until_stuck(self) -> float:
        """Only for an attempt with a timeout."""
        assert self.handler
        assert self.timer
        return self.timer.left() + (UNWIND if self.handler.is_async else 0)

    def timed_out(self, stack: Trace) -> Finished:
        error = encode_error("The attempt ran past its timeout.", *stack)
        transition = lifecycle.failed(TIMED_OUT, retry_in=self._retry_in(), timed_out=True)
        return Finished(self.claim.ref, transition, error)

    def _run(self) -> Finished:
        if not_runnable := self._read_arguments():
            return not_runnable
        try:
            with running(self.context):
                result = call_wrapped(partial(call_without_forking_back, self._call), self.context)
        except BaseException as error:  # sys.exit() in a handler fails its job, not the worker.
            return self._ended(None, error)
        return self._ended(result, None)

    def _read_arguments(self) -> Finished | None:
        """Returns the attempt's end if its handler cannot be called."""
        if self.handler is None:
            message = f"This worker knows no job type with the wire name {self.claim.wire_name!r}."
            self.error = LookupError(message)
            return self._not_runnable(UNKNOWN_JOB_TYPE, message)
        try:
            payload = decode_payload(self.claim.payload)
            self._args, self._kwargs = restore_arguments(self.handler, payload)
        except UndecryptableData as error:
            self.error = error
            return self._not_runnable(error_type_of(error), str(error))
        except InvalidPayload as error:
            self.error = error
            return self._mismatched(str(error))
        self.context._trace_headers = payload.trace
        return None

    def _invoke(self) -> Any:
        assert self.handler
        args = [self.context, *self._args] if self.handler.takes_context else self._args
        return self.handler.function(*args, **self._kwargs)

    def _ended(self, result: object, raised: BaseException | None) -> Finished:
        assert self.handler
        if raised is None:
            return self.timed_out(Trace()) if self._is_overdue() else self._returned(result)
        self.error = original_exception(raised)
        if self._is_overdue():
            frames = exception_frames(self.error, self.handler_module)
            return self.timed_out(Trace(describe_exception(self.error)[1], frames))
        if mismatch := self.handler.find_mismatch(self.error, self._args, self._kwargs):
            return self._mismatched(mismatch)
        return self._raised(self.error)

    def _call(self) -> object:
        self.context._begin_handler()
        result = self._invoke()
        if result is not None and inspect.isawaitable(awaitable := result):
            # The handler's sync_to_async() calls come back to this thread and its connections.
            result, error = async_to_sync(self._await)(lambda: awaitable)
            if error is not None:
                raise error
        self._obeyed_cancel = self.context._has_seen_cancel
        return result

    async def _await(
        self, begin: Callable[[], Awaitable[object]]
    ) -> tuple[object, BaseException | None]:
        """An exception comes back as a value, because futures lose one that is falsy."""
        try:
            if not self.timer:
                return await begin(), None
            async with asyncio.timeout(None) as limit:
                with _expiring(limit, self.timer):
                    return await begin(), None
        except BaseException as error:
            return None, error

    def _is_overdue(self) -> bool:
        return self.timer is not None and self.timer.left() <= 0

    def _returned(self, result: object) -> Finished:
        if self._obeyed_cancel:
            return Finished(self.claim.ref, lifecycle.CANCELLED)
        try:
            finished = Finished(self.claim.ref, lifecycle.SUCCEEDED, None, encode_output(result))
        except Exception as error:
            self.error = error
            # The work is done, and a retry would only do it again with the same end.
            return self._failed(error, retry_in=None)
        follow_ups = self.context._follow_ups
        return finished._replace(follow_ups=follow_ups.items) if follow_ups else finished

    def _raised(self, error: BaseException) -> Finished:
        if is_cancellation(error):
            return Finished(self.claim.ref, lifecycle.CANCELLED)
        if (delay := snooze_delay(error)) is not None:
            return Finished(self.claim.ref, lifecycle.snoozed(delay))
        classes = [type(each) for each in failures_in(error)]
        retry_on = self.handler.retry_on if self.handler else None
        is_permanent = any(
            issubclass(each, Permanent) or not (retry_on is None or issubclass(each, retry_on))
            for each in classes
        )
        return self._failed(error, retry_in=None if is_permanent else self._retry_in())

    def _failed(self, error: BaseException, *, retry_in: float | None) -> Finished:
        module = self.handler_module
        named, advice = naming_error(error, module), ""
        transition = lifecycle.failed(error_type_of(named), retry_in=retry_in)
        if _needs_main_thread(named) and not self.claim.isolated:
            self.context._warn(NEEDS_MAIN_THREAD)
            transition, advice = transition._replace(isolate=True), f". {NEEDS_MAIN_THREAD}"
        transition = transition._replace(origin=origin_of(named, module))
        return Finished(self.claim.ref, transition, encode_exception(error, module, advice))

    def _mismatched(self, mismatch: str) -> Finished:
        message = f"The job's arguments do not fit its handler in this worker: {mismatch}."
        return self._not_runnable(ARGUMENT_MISMATCH, message)

    def _not_runnable(self, error_type: str, message: str) -> Finished:
        """During a rolling deploy, another worker may have the code or the key."""
        grace = config().deploy_grace.total_seconds()
        if self.claim.grace_is_over or not grace:
            # The grace stays on the job, so that it does not start again at the next attempt.
            failure = lifecycle.failed(error_type, retry_in=self._retry_in())._replace(grace=grace)
        else:
            usual = exponential_backoff(self.claim.attempt).total_seconds()
            retry_in = min(usual, MAX_GRACE_DELAY, grace)
            failure = lifecycle.postponed(error_type, retry_in=retry_in, grace=grace)
        return Finished(self.claim.ref, failure, encode_error(message))

    def _retry_in(self) -> float | None:
        """Seconds of backoff, or ``None`` if this failure spends the last of the budget."""
        if not lifecycle.can_retry(self.claim.budget):
            return None
        failures = max(self.claim.max_attempts - self.claim.budget + 1, 1)
        backoff = self.handler.backoff if self.handler else exponential_backoff
        try:
            return max(min(backoff(failures), MAX_DELAY).total_seconds(), 0)
        except BaseException as error:
            self.context._warn(
                f"The job type's backoff gave no timedelta ({error_type_of(error)}), "
                "so the default was used."
            )
            return exponential_backoff(failures).total_seconds()


@contextmanager
def _expiring(limit: asyncio.Timeout, timer: Timer) -> Iterator[None]:
    """A stall may extend the time, so the deadline is not known in advance."""
    loop, handle = asyncio.get_running_loop(), None

    def check() -> None:
        nonlocal handle
        if (left := timer.left()) > 0:
            handle = loop.call_later(left, check)
        else:
            limit.reschedule(loop.time())

    check()
    try:
        yield
    finally:
        if handle:
            handle.cancel()


def _needs_main_thread(error: BaseException) -> bool:
    """``signal`` and ``asyncio`` have no exception class of their own for this."""
    if type(error) not in (ValueError, RuntimeError):
        return False
    text = describe_exception(error)[0]
    # From Python 3.14, the main thread has no event loop of its own either.
    lacks_loop = "no current event loop in thread 'backwave" in text and sys.version_info < (3, 14)
    return lacks_loop or "only works in main thread" in text
