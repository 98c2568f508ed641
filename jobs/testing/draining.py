"""Running jobs in a test's own thread and transaction."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from asgiref.sync import sync_to_async
from django.db import Error

from jobs import db
from jobs.client import registry
from jobs.client.context import JobContext
from jobs.client.options import checked_queue
from jobs.core.states import Engine, JobState, Outcome
from jobs.core.tags import JobTag
from jobs.errors import Cancelled, InvalidTag, Snooze, members
from jobs.limits.limiter import Limiter
from jobs.limits.sweep import Sweep
from jobs.models import Job, LimitKey
from jobs.models.job import IS_HELD
from jobs.monitor.pauses import list_pauses
from jobs.store import settling
from jobs.store.attempts import claim_jobs
from jobs.store.claim import Claim, ClaimRequest
from jobs.store.expiry import expire_jobs
from jobs.testing.event_loop import call_from_lasting_loop
from jobs.worker.announcing import announce_dead_letters
from jobs.worker.dispatcher.assignment import Assignment
from jobs.worker.dispatcher.results import write_results
from jobs.worker.executor.attempt import RunningAttempt
from jobs.worker.executor.timeouts import StallMeter
from jobs.worker.executor.wrappers import load_wrappers

MAX_RESCHEDULES = 1000

# Nothing renews it, and a test may sit in a debugger.
_LEASE = 24 * 3600
_JOB_ERRORS = (Exception, SystemExit, asyncio.CancelledError, Cancelled, Snooze)


class _StrictContext(JobContext):
    rejection: Exception | None = None

    def _add(self, build: Callable[[], JobTag]) -> None:
        try:
            super()._add(build)
        except (InvalidTag, TypeError) as error:
            self.rejection = error
            raise


def drain(
    queues: Iterable[str] = (), *, raise_errors: bool = False, include_later: bool = False
) -> int:
    """Run due jobs in this thread until none is left, and return how many attempts that took.

    A handler's exception fails its attempt, as in a worker. With ``raise_errors`` it is then
    raised here. A failed ``assert`` and an invalid runtime tag always are. ``include_later`` also
    runs the jobs that are not due yet, retries included, in the order of their due times, and those
    that wait for a rate.
    """
    return _drain(queues, raise_errors, include_later, has_loop=False)


async def adrain(
    queues: Iterable[str] = (), *, raise_errors: bool = False, include_later: bool = False
) -> int:
    """As ``drain``. Async handlers run on the caller's event loop."""
    return await sync_to_async(_drain)(queues, raise_errors, include_later, has_loop=True)


def _drain(
    queues: Iterable[str], raise_errors: bool, include_later: bool, *, has_loop: bool
) -> int:
    if isinstance(queues, str):
        raise TypeError(f"queues takes a list of names, such as [{queues!r}].")
    names = [checked_queue(name) for name in queues]
    load_wrappers()
    later = _LaterJobs(names) if include_later else None
    limiter = Limiter("drain", _LEASE)
    request = ClaimRequest("drain", names, 1, _LEASE, limited_types=limiter.types)
    attempts, snoozes = 0, Counter[int]()
    while True:
        request.turns.start_afresh()
        claimed = claim_jobs(request)
        claims = limiter.run(claimed.candidates)[0] if claimed.candidates else claimed.claims
        if claims:
            outcome = _run(claim := claims[0], raise_errors=raise_errors, has_loop=has_loop)
            attempts += 1
            limiter.note_ended([claim.ref])
            if limiter.has_work:
                limiter.run([])
            snoozes[claim.job_id] += outcome is Outcome.SNOOZED
            if snoozes[claim.job_id] > MAX_RESCHEDULES:
                raise _endless(claim)
            if later:
                later.check_progress(claim)
        elif not (
            claimed.candidates
            or _expire()
            or settling.Sweep().whole()
            or Sweep(names).free()
            or (later and later.move_on())
        ):
            return attempts


def _expire() -> bool:
    ended = expire_jobs()
    announce_dead_letters([id for id, state in ended.items() if state is JobState.DEAD_LETTERED])
    return bool(ended)


def _run(claim: Claim, *, raise_errors: bool, has_loop: bool = False) -> Outcome:
    context = _StrictContext(*claim.ref, strict=True, **claim.for_context)
    handler = registry.find(claim.wire_name)
    attempt = RunningAttempt(claim, handler, context, StallMeter())
    needs_loop = handler and handler.is_async and not has_loop
    with _kept_usable():
        finished = call_from_lasting_loop(attempt.run) if needs_loop else attempt.run()
    done = Assignment(claim, set(context.runtime_tags), context.warnings)
    done.log, done.progress = context._log, context._progress
    result = done.result(finished.transition, finished.error, finished.output)
    result.follow_ups = finished.follow_ups
    dead_letters = write_results([result])[0]
    if claim.batch_id:
        settling.settle_ended([claim.batch_id])
    announce_dead_letters(dead_letters)
    if context.rejection:
        raise context.rejection
    has_failed = finished.transition.error_type is not None
    if (error := attempt.error) is not None:
        if raise_errors and has_failed:
            raise error
        for each in members(error):
            # Ctrl-C, an assertion and a test runner's own exceptions are not the job's.
            if isinstance(each, AssertionError) or not isinstance(each, _JOB_ERRORS):
                raise each
    if raise_errors and has_failed:
        raise TimeoutError(f"A job of type {claim.wire_name!r} ran past its timeout.")
    return finished.transition.outcome


def _endless(claim: Claim) -> RuntimeError:
    return RuntimeError(
        f"Jobs go on rescheduling: more than {MAX_RESCHEDULES:,} attempts led to further "
        f"ones, the last of type {claim.wire_name!r}. Drain without include_later, and "
        "move the clock between the calls."
    )


class _LaterJobs:
    """Makes waiting jobs due, and notices when they never run out."""

    def __init__(self, queues: list[str]) -> None:
        jobs = Job.objects.filter(state=JobState.SCHEDULED.value, engine=Engine.BACKWAVE.value)
        self._waiting = jobs.filter(queue__in=queues) if queues else jobs
        for pause in list_pauses():
            self._waiting = self._waiting.exclude(**{pause.field: pause.value})
        self._count = self._waiting.count()
        self._reschedules_left = self._count + MAX_RESCHEDULES

    def move_on(self) -> bool:
        """Do what the passing of time would. Returns whether there was anything to do."""
        held = self._waiting.filter(IS_HELD).values("limit_key")
        rates = LimitKey.objects.filter(key__in=held).exclude(starts="[]")
        return bool(rates.update(starts="[]")) or self._make_next_due()

    def _make_next_due(self) -> bool:
        """Its deploy grace ends too, and a deadline before its time, as no time passes."""
        now = db.now()
        later = self._waiting.filter(due_at__gt=now)
        first = later.order_by("due_at", "id").first()
        return first is not None and bool(
            Job.objects.filter(id=first.id).update(
                due_at=now,
                grace_until=first.grace_until and now,
                deadline=now
                if first.deadline and first.deadline <= first.due_at
                else first.deadline,
            )
        )

    def check_progress(self, claim: Claim) -> None:
        before, self._count = self._count, self._waiting.count()
        self._reschedules_left -= self._count >= before
        if self._reschedules_left < 0:
            raise _endless(claim)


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
