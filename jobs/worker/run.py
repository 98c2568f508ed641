"""One attempt: calling its handler, and deciding what its end means for the job."""

import asyncio
import contextvars
import inspect
import logging
import math
import sys
import threading
import time
import traceback
from collections.abc import Awaitable
from dataclasses import replace
from functools import partial
from typing import Any

from asgiref.sync import async_to_sync

from jobs import lifecycle
from jobs.client import registry
from jobs.client.context import JobContext, running
from jobs.client.job_type import MAX_DELAY, exponential_backoff
from jobs.conf import config
from jobs.encoding import decode, encode_error, encode_exception, encode_output, error_type_of
from jobs.errors import InvalidPayload, Permanent, UndecryptableData
from jobs.query import Outcome
from jobs.store.claim import Claim
from jobs.store.finish import AttemptResult
from jobs.worker.wrappers import call_wrapped

logger = logging.getLogger("jobs.worker")

UNKNOWN_JOB_TYPE = "jobs.UnknownJobType"
TIMED_OUT = "jobs.JobTimeout"

# Seconds that a cancelled async handler gets to unwind, before it counts as a stuck thread.
UNWIND = 2.0
MAX_GRACE_DELAY = 60.0


class Run:
    def __init__(self, claim: Claim, context: JobContext | None = None) -> None:
        self.claim = claim
        self.key = (claim.job_id, claim.attempt)
        self.context = context or JobContext(claim.job_id, claim.attempt)
        self.handler = registry.find(claim.wire_name)
        self.error: BaseException | None = None
        self._thread = 0
        self._deadline = self.abandon_at = math.inf
        """When to stop waiting for the handler, on the monotonic clock."""
        if self.handler and self.handler.timeout:
            self._deadline = time.monotonic() + self.handler.timeout.total_seconds()
            is_async = inspect.iscoroutinefunction(self.handler.function)
            self.abandon_at = self._deadline + (UNWIND if is_async else 0)

    @property
    def has_timeout(self) -> bool:
        return self.abandon_at < math.inf

    def execute(self) -> AttemptResult:
        """Run the handler in this thread, with context variables of its own."""
        self._thread = threading.get_ident()
        return contextvars.Context().run(self._execute)

    def timed_out(self, trace: str | None = None) -> AttemptResult:
        """Without a ``trace``, the error shows where the handler's thread is now."""
        if trace is None:
            frame = sys._current_frames().get(self._thread)
            trace = "".join(traceback.format_stack(frame)) if frame else ""
        error = encode_error("The attempt ran past its job type's timeout.", trace)
        return self.failed(TIMED_OUT, error, outcome=Outcome.TIMED_OUT)

    def released(self) -> AttemptResult:
        return self._ending(lifecycle.released(run_alone=self.claim.alone))

    def failed(
        self,
        error_type: str,
        error: str,
        *,
        permanent: bool = False,
        outcome: Outcome = Outcome.FAILED,
    ) -> AttemptResult:
        retry_in = (
            self._backoff() if lifecycle.can_retry(self.claim.budget) and not permanent else None
        )
        return self._ending(
            lifecycle.failed(error_type, retry_in=retry_in, outcome=outcome), error=error
        )

    def _execute(self) -> AttemptResult:
        if self.handler is None:
            message = f"This worker knows no job type with the wire name {self.claim.wire_name!r}."
            return self._not_runnable(UNKNOWN_JOB_TYPE, message)
        try:
            args, kwargs = _arguments(self.claim.payload)
        except UndecryptableData as error:
            return self._not_runnable(error_type_of(error), str(error))
        if self.handler.takes_context:
            args.insert(0, self.context)
        call = partial(self.handler.function, *args, **kwargs)
        try:
            with running(self.context):
                result = call_wrapped(partial(self._call, call), self.context)
        except BaseException as error:  # sys.exit() in a handler fails its job, not the worker.
            self.error = error
            if time.monotonic() >= self._deadline:
                return self.timed_out("".join(traceback.format_exception(error)))
            return self._raised(error, permanent=isinstance(error, Permanent))
        if time.monotonic() >= self._deadline:
            return self.timed_out("")
        try:
            output = encode_output(result)
        except (InvalidPayload, ValueError) as error:
            # The work is done, and a retry would only do it again with the same end.
            return self._raised(error, permanent=True)
        return self._ending(lifecycle.SUCCEEDED, output=output)

    def _call(self, call: partial[Any]) -> object:
        result = call()
        # The handler's sync_to_async() calls come back to this thread and its connections.
        return async_to_sync(self._await)(result) if inspect.isawaitable(result) else result

    async def _await(self, result: Awaitable[object]) -> object:
        left = self._deadline - time.monotonic()
        async with asyncio.timeout(left if math.isfinite(left) else None):
            return await result

    def _raised(self, error: BaseException, *, permanent: bool) -> AttemptResult:
        return self.failed(error_type_of(error), encode_exception(error), permanent=permanent)

    def _not_runnable(self, error_type: str, message: str) -> AttemptResult:
        """During a rolling deploy, another worker may have the code or the key."""
        grace = config().deploy_grace.total_seconds()
        error = encode_error(message)
        if self.claim.grace_is_over or not grace:
            result = self.failed(error_type, error)
            return replace(result, transition=result.transition._replace(grace=grace))
        delay = min(exponential_backoff(self.claim.attempt).total_seconds(), MAX_GRACE_DELAY, grace)
        return self._ending(
            lifecycle.postponed(error_type, retry_in=delay, grace=grace), error=error
        )

    def _backoff(self) -> float:
        failures = max(self.claim.max_attempts - self.claim.budget + 1, 1)
        backoff = self.handler.backoff if self.handler else exponential_backoff
        try:
            return max(min(backoff(failures), MAX_DELAY).total_seconds(), 0)
        except Exception as error:
            warning = (
                f"The job type's backoff gave no timedelta ({error_type_of(error)}), "
                "so the default was used."
            )
            self.context.warnings.append(warning)
            logger.warning("Job %s, attempt %s: %s", *self.key, warning)
            return exponential_backoff(failures).total_seconds()

    def _ending(self, transition: lifecycle.Transition, **rest: Any) -> AttemptResult:
        warnings, tags = "\n".join(self.context.warnings), tuple(self.context.runtime_tags)
        rest |= {"warnings": warnings, "tags": tags, "wire_name": self.claim.wire_name}
        return AttemptResult(*self.key, transition, **rest)


def _arguments(stored: str) -> tuple[list[Any], dict[str, Any]]:
    match decode(stored):
        case {"args": list(args), "kwargs": dict(kwargs)}:
            return args, kwargs
    raise UndecryptableData("The stored payload holds no arguments.")
