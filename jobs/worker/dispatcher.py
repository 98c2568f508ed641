"""The loop that claims jobs, hands them to threads and writes their outcomes, all in batches."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from queue import Empty, SimpleQueue

from django.db import DataError, Error, IntegrityError

from jobs import db, lifecycle
from jobs.encoding import encode_error, error_type_of
from jobs.query import Outcome
from jobs.store import leases
from jobs.store.claim import ClaimRequest, ClaimResult
from jobs.store.finish import AttemptKey, AttemptResult
from jobs.store.finish_and_claim import finish_and_claim
from jobs.store.sql import batches
from jobs.store.wake import wake_workers
from jobs.worker.connections import Outage, own_connection
from jobs.worker.lease_renewer import CHECK_INTERVAL, LeaseRenewer
from jobs.worker.options import Options
from jobs.worker.recording import record, report
from jobs.worker.run import Run
from jobs.worker.run_alone import RunAlonePolicy
from jobs.worker.thread_pool import ThreadPool

logger = logging.getLogger("jobs.worker")

# Seconds that a stopping worker keeps trying to write its last outcomes.
LAST_WRITES = 10.0
MAX_BATCH = 1000


class Dispatcher:
    """Only ``wake`` and ``stop`` are for other threads, and both are safe in a signal handler."""

    def __init__(self, name: str, options: Options, announce: Callable[[list[int]], None]) -> None:
        self.abandoned = False
        """Whether a handler was left running. Only the end of the process can stop it."""
        self.release_at = math.inf
        self._name = name
        self._options = options
        self._announce = announce
        self._events: SimpleQueue[AttemptResult | None] = SimpleQueue()
        self._threads = ThreadPool("job")
        self._leases = LeaseRenewer(name, options)
        self._run_alone = RunAlonePolicy()
        # A job holds its slot from its claim until its outcome is written.
        self._running: dict[AttemptKey, Run] = {}
        self._unwritten: list[tuple[Run, AttemptResult]] = []
        self._claim_at = self._retry_at = 0.0
        self._timeout_at = math.inf
        self._in_doubt = False
        self._exhausted = not options.concurrency

    def wake(self) -> None:
        self._events.put(None)

    def stop(self, grace: float) -> None:
        self.release_at = min(self.release_at, time.monotonic() + grace)
        self.wake()

    @property
    def stopping(self) -> bool:
        return self.release_at < math.inf

    def run(self) -> None:
        outage = Outage("claim jobs or write outcomes")
        with own_connection():
            try:
                while not self._is_done():
                    self._collect()
                    self._abandon_overdue()
                    if time.monotonic() < self._retry_at:
                        continue
                    try:
                        self._exchange()
                    except Error as error:
                        self._retry_at = time.monotonic() + outage.failed(error)
                        if self.stopping and not (self._running or self._unwritten):
                            break
                    else:
                        outage.ended()
            finally:
                self._leases.close()
                self._threads.close(timeout=0 if self.abandoned else 1)
                with suppress(Error):
                    leases.sign_off(self._name)

    def _is_done(self) -> bool:
        if self._running or self._unwritten or self._in_doubt:
            return not self._running and time.monotonic() > self.release_at + LAST_WRITES
        return self.stopping or self.abandoned or (self._options.burst and self._exhausted)

    def _room(self) -> int:
        if self.stopping or self.abandoned or any(r.claim.alone for r in self._running.values()):
            return 0
        return self._options.concurrency - len(self._running)

    def _collect(self) -> None:
        """Sleep until something happens or is due, then take all that has happened."""
        now = time.monotonic()
        claim_at = self._claim_at if self._room() else math.inf
        work_at = now if self._unwritten or self._in_doubt else min(claim_at, self._leases.next_at)
        wake_at = max(work_at, self._retry_at)
        if self._running:
            wake_at = min(wake_at, self._timeout_at, self.release_at, now + CHECK_INTERVAL)
        with suppress(Empty):
            event = self._events.get(timeout=max(wake_at - now, 0))
            self._claim_at = 0
            while True:
                # The result of an abandoned run is refused here: one was written in its place.
                if event and (run := self._running.pop(event.key, None)):
                    self._unwritten.append((run, event))
                event = self._events.get_nowait()

    def _abandon_overdue(self) -> None:
        now = time.monotonic()
        if now < min(self._timeout_at, self.release_at):
            return
        for run in list(self._running.values()):
            if now >= min(run.abandon_at, self.release_at):
                result = run.timed_out() if now >= run.abandon_at else run.released()
                self._unwritten.append((self._running.pop(run.key), result))
                run.context.cancelled = self.abandoned = True
        self._timeout_at = min((r.abandon_at for r in self._running.values()), default=math.inf)

    def _exchange(self) -> None:
        db.connection().queries_log.clear()
        self._leases.renew(self._running.values())
        if self._in_doubt:
            self._release_unheard_claims()
        self._leases.check(self._running.values())
        try:
            self._write_and_claim()
        except (DataError, IntegrityError):
            if not self._unwritten:
                raise
            # Trying again would fail again, and one result must not hold up the others.
            while self._unwritten:
                self._announce(_record_whatever_fits(*self._unwritten[-1]))
                self._unwritten.pop()

    def _write_and_claim(self) -> None:
        waiting = (result for _, result in self._unwritten)
        results = next(batches(waiting, MAX_BATCH, lambda result: result.text_length), [])
        request = self._demand() if len(results) == len(self._unwritten) else None
        self._in_doubt = request is not None
        states, batch = finish_and_claim(results, request)
        self._in_doubt = False
        if batch:
            self._begin(batch)
        self._announce(report(results, states))
        del self._unwritten[: len(results)]
        if self.stopping and any(
            result.transition.outcome is Outcome.RELEASED for result in results
        ):
            wake_workers()

    def _demand(self) -> ClaimRequest | None:
        if not (room := self._room()) or time.monotonic() < self._claim_at:
            return None
        return ClaimRequest(
            self._name,
            self._options.queues,
            min(room, MAX_BATCH),
            self._options.lease,
            idle=not self._running,
            skip_alone=self._run_alone.pass_over(self._running.keys()),
        )

    def _begin(self, batch: ClaimResult) -> None:
        running = self._running
        self._run_alone.note(blocked=batch.blocked)
        if len(batch.claims) < MAX_BATCH:
            self._claim_at = time.monotonic() + self._options.poll
        runs = [Run(claim) for claim in batch.claims]
        running.update((run.key, run) for run in runs)
        self._exhausted = not running
        if runs:
            self._timeout_at = min(self._timeout_at, *(run.abandon_at for run in runs))
            self._leases.cover(running.values(), runs)
            self._threads.grow_to(len(running))
            for run in runs:
                self._threads.submit(partial(self._execute, run))

    def _release_unheard_claims(self) -> None:
        """A claim may have committed although its reply never came."""
        known = self._running.keys() | {run.key for run, _ in self._unwritten}
        unheard = self._leases.held().keys() - known
        record([AttemptResult(*key, lifecycle.released()) for key in unheard])
        self._in_doubt = False

    def _execute(self, run: Run) -> None:
        try:
            result = run.execute()
        except BaseException as error:
            # Such as an exception that cannot be formatted. Its slot must not stay taken.
            result = run.failed(error_type_of(error), encode_error("The outcome was unreadable."))
        self._events.put(result)


def _record_whatever_fits(run: Run, result: AttemptResult) -> list[int]:
    with suppress(DataError, IntegrityError):
        return record([result])
    warning = "The database refused this attempt's runtime tags."
    with suppress(DataError, IntegrityError):
        return record([replace(result, tags=(), warnings=warning)])
    error = encode_error("The database refused this attempt's outcome.")
    refused = run.failed(error_type_of(DataError), error, permanent=True)
    return record([replace(refused, tags=(), warnings="")])
