"""Helpers for the tests of projects that use jobs."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from asgiref.sync import sync_to_async
from django.db import Error

from jobs import db
from jobs.client.context import JobContext
from jobs.client.job_type import checked_queue
from jobs.errors import Cancelled, InvalidTag
from jobs.store.claim import ClaimRequest, claim_jobs
from jobs.tags import JobTag
from jobs.worker.attempt import RunningAttempt
from jobs.worker.executor_handle import Assignment
from jobs.worker.results import announce_dead_letters, write_results
from jobs.worker.timeouts import StallMeter
from jobs.worker.wrappers import load_wrappers

__all__ = ["adrain", "drain"]

# Nothing renews it, and a test may sit in a debugger.
_LEASE = 24 * 3600
_JOB_ERRORS = (Exception, SystemExit, asyncio.CancelledError, Cancelled, BaseExceptionGroup)


class _StrictContext(JobContext):
    rejection: Exception | None = None

    def _add(self, build: Callable[[], JobTag]) -> None:
        try:
            super()._add(build)
        except (InvalidTag, TypeError) as error:
            self.rejection = error
            raise


def drain(queues: Iterable[str] = ()) -> int:
    """Run due jobs in this thread until none is left, and return how many attempts that took.

    A handler's exception fails its attempt, as in a worker. An invalid runtime tag also raises.
    """
    if isinstance(queues, str):
        raise TypeError(f"queues takes a list of names, such as [{queues!r}].")
    names = [checked_queue(name) for name in queues]
    load_wrappers()
    attempts = 0
    while claims := claim_jobs(ClaimRequest("drain", names, 1, _LEASE)).claims:
        (claim,) = claims
        context = _StrictContext(
            *claim.key, strict=True, wire_name=claim.wire_name, queue=claim.queue
        )
        attempt = RunningAttempt(claim, context, StallMeter())
        with _kept_usable():
            _, transition, error, output = attempt.run()
        done = Assignment(claim, set(context.runtime_tags), context.warnings)
        dead_letters, _ = write_results([done.result(transition, error, output)])
        announce_dead_letters(dead_letters)
        attempts += 1
        if context.rejection:
            raise context.rejection
        # Ctrl-C and a test runner's own exceptions are not the job's.
        if attempt.error is not None and not isinstance(attempt.error, _JOB_ERRORS):
            raise attempt.error
    return attempts


adrain = sync_to_async(drain)


@contextmanager
def _kept_usable() -> Iterator[None]:
    """A handler's failed query must fail its attempt, and not break the test's transaction."""
    connection = db.connection()
    savepoint = connection.savepoint()
    yield
    if savepoint:
        try:
            connection.savepoint_commit(savepoint)
        except Error:
            connection.set_rollback(False)
            connection.savepoint_rollback(savepoint)
