"""The loop that claims jobs, hands them to executors and writes their results, all in batches."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress

from django.db import DataError, Error, IntegrityError
from django.dispatch import Signal

from jobs import db
from jobs.client import registry
from jobs.core import lifecycle
from jobs.core.states import Outcome
from jobs.db.outage import Outage
from jobs.limits.limiter import Limiter
from jobs.signals import job_dead_lettered
from jobs.store import get_store, leases
from jobs.store.attempts import finish_and_claim
from jobs.store.claim import Claim, ClaimRequest, ClaimResult
from jobs.store.results import AttemptResult
from jobs.store.statements import batches
from jobs.store.turns import Turns
from jobs.worker.dispatcher.executor_handle import learned_isolated
from jobs.worker.dispatcher.lease_renewer import LeaseRenewer
from jobs.worker.dispatcher.live_writer import LiveWriter
from jobs.worker.dispatcher.pace import Pace
from jobs.worker.dispatcher.pool import SUPERVISE_INTERVAL, ExecutorPool
from jobs.worker.dispatcher.results import Written, review_write, write_results, write_what_fits
from jobs.worker.dispatcher.run_alone import RunAlonePolicy
from jobs.worker.dispatcher.settler import Settler
from jobs.worker.launcher import Launcher
from jobs.worker.messages import News
from jobs.worker.options import Options

logger = logging.getLogger("jobs.worker")

MAX_BATCH = 1000
# Seconds that a stopping worker keeps trying to write its last results and send their signals.
LAST_WRITES = 10.0
# Seconds that executors get to exit by themselves at the end.
EXECUTOR_EXIT = 5.0
LOCKED_ROW_RETRY = 0.25
BURST_POLL = 0.05


class Dispatcher:
    """``wake``, ``stop`` and ``announce`` are safe on other threads and in signal handlers.

    ``quiet_since`` gives the time since which maintenance cannot have made a job due.
    """

    def __init__(
        self,
        name: str,
        options: Options,
        launcher: Launcher | None,
        quiet_since: Callable[[], float],
    ) -> None:
        self.hand_back_at = math.inf
        self.looped_at = time.monotonic()
        self._name = name
        self._options = options
        self._pool = ExecutorPool(options, launcher)
        self._leases = LeaseRenewer(name, options, self._pool)
        self._live = LiveWriter(self._pool)
        self._limiter = Limiter(name, options.lease, options.queues)
        self._turns, self._pace = Turns(), Pace(options.slots, options.processes)
        self._run_alone, self._settler = RunAlonePolicy(), Settler()
        self._isolated_types = registry.isolated_wire_names()
        self._unwritten: list[AttemptResult] = []
        # Results whose job's row is locked. They hold no slot, and wait for their next try.
        self._blocked: list[AttemptResult] = []
        self._poll = min(options.poll, BURST_POLL) if options.burst else options.poll
        self._claim_at = self._retry_at = self._unblock_at = 0.0
        # A claim may have committed although its reply never came.
        self._claim_in_doubt = False
        # It may even commit after the look for it, so from then on the look is repeated.
        self._look_again_at = math.inf
        self._found_nothing_due = not options.concurrency
        self._looked_at, self._quiet_since = math.inf, quiet_since

    def wake(self) -> None:
        self._pool.wake()

    def stop(self, grace: float) -> None:
        self.hand_back_at = min(self.hand_back_at, time.monotonic() + grace)
        self.wake()

    def announce(self, news: Sequence[News], signal: Signal = job_dead_lettered) -> None:
        """Have an executor send the signal."""
        # An executor that has run jobs may have imported receivers that this process lacks.
        if news and (self._options.concurrency or signal.has_listeners()):
            self._pool.unannounced.extend(news)
            self.wake()

    @property
    def stopping(self) -> bool:
        return self.hand_back_at < math.inf

    def run(self) -> None:
        outage = Outage("claim jobs or write outcomes")
        with get_store().dispatching():
            try:
                while not self._is_done():
                    self._collect()
                    if time.monotonic() < self._retry_at:
                        continue
                    try:
                        self._use_database()
                    except Error as error:
                        self._retry_at = time.monotonic() + outage.failed(error)
                        if self.stopping and self._pool.is_idle and not self._has_results():
                            break
                    else:
                        outage.ended()
            finally:
                self._pool.close(EXECUTOR_EXIT)
                with suppress(Error):
                    leases.sign_off(self._name)

    def _has_results(self) -> bool:
        return bool(self._unwritten or self._blocked)

    def _is_done(self) -> bool:
        if self._has_results() or self._claim_in_doubt or not self._pool.is_idle:
            return not self._pool.running and time.monotonic() > self.hand_back_at + LAST_WRITES
        is_drained = self._found_nothing_due and not self._limiter.has_work
        is_up_to_date = self._quiet_since() <= self._looked_at
        return self.stopping or (self._options.burst and is_drained and is_up_to_date)

    def _room(self) -> tuple[int, int, int]:
        """Its free slots, how many jobs it would claim ahead, and how many may be isolated."""
        if self.stopping or self._run_alone.is_running_alone(self._pool.running.keys()):
            return 0, 0, 0
        free, isolated = self._pool.room()
        ahead = self._pace.ahead + min(free, 0) if self._pool.may_claim_ahead else 0
        return max(free, 0), max(ahead, 0), isolated

    def _collect(self) -> None:
        """Sleep until something happens or is due, then take all that has happened."""
        pool, now = self._pool, time.monotonic()
        self.looped_at = now
        if now >= self.hand_back_at and pool.running:
            pool.hand_back_all()
        work_at = min(self._claim_at if any(self._room()[:2]) else math.inf, self._leases.next_at)
        work_at = min(work_at, self._limiter.next_at, self._settler.next_at)
        if self._unwritten or self._claim_in_doubt:
            work_at = now
        elif self._blocked:
            work_at = min(work_at, self._unblock_at)
        wait = max(work_at, self._retry_at) - now
        if pool.running or not pool.executors:
            wait = min(wait, SUPERVISE_INTERVAL if self._options.concurrency else wait)
        results = pool.poll(max(wait, 0), keep_full=not self.stopping)
        if results or pool.was_woken:
            self._claim_at, pool.was_woken = 0, False
        if results:
            self._pace.note(results, self._limiter.types)
        self._unwritten += results
        if self._blocked and time.monotonic() >= self._unblock_at:
            self._unwritten, self._blocked = self._unwritten + self._blocked, []

    def _use_database(self) -> None:
        db.connection().queries_log.clear()
        self._leases.run_if_due(stopping=self.stopping)
        if self._claim_in_doubt or time.monotonic() >= self._look_again_at:
            self._hand_back_unheard_claims()
        try:
            self._write_and_claim()
        except (DataError, IntegrityError):
            if not self._unwritten:
                raise
            # Trying again would fail again, and one result must not hold up the others.
            while self._unwritten:
                self._after_write(write_what_fits(self._unwritten[-1]))
                self._unwritten.pop()
        self._live.run_if_due()
        is_ending = self.stopping or (self._options.burst and self._found_nothing_due)
        if self._settler.run_if_due(is_last=is_ending):
            self._claim_at, self._found_nothing_due = 0, False

    def _write_and_claim(self) -> None:
        results = next(batches(self._unwritten, MAX_BATCH, lambda result: result.text_length), [])
        request = self._claim_request() if len(results) == len(self._unwritten) else None
        self._claim_in_doubt = request is not None
        self._looked_at = time.monotonic() if request else self._looked_at
        states, claimed = finish_and_claim(results, request)
        self._claim_in_doubt = False
        if claimed:
            self._start(claimed)
        self._after_write(review_write(results, states))
        del self._unwritten[: len(results)]
        self._settler.note(results)
        if self._limiter.types:
            blocked = {result.ref for result in self._blocked}
            self._limiter.note_ended({result.ref for result in results} - blocked)
            self._apply_limits(claimed.candidates if claimed else ())
        if any(result.transition.outcome is Outcome.RELEASED for result in results):
            get_store().wake_workers()

    def _apply_limits(self, candidates: Sequence[Claim]) -> None:
        if not candidates and time.monotonic() < self._limiter.next_at:
            return
        self._claim_in_doubt = bool(candidates)
        started, admission = self._limiter.run(candidates)
        self._claim_in_doubt = False
        self._pool.start(started)
        # Jobs may start behind a candidate that was held, or have just been freed by a sweep.
        if admission.freed or not started or len(started) < len(candidates):
            self._turns.start_afresh()
            self._claim_at, self._found_nothing_due = 0, False
        queues = self._options.queues
        ours = sum(not queues or job.queue in queues for job in admission.freed)
        # While it starts as many jobs as it frees, it keeps up without the other workers.
        if len(admission.freed) > min(ours, self._room()[0] + len(started)):
            get_store().wake_workers()

    def _after_write(self, written: Written) -> None:
        dead_letters, blocked = written
        self.announce(dead_letters)
        if blocked:
            self._blocked += blocked
            self._unblock_at = time.monotonic() + LOCKED_ROW_RETRY

    def _claim_request(self) -> ClaimRequest | None:
        room, ahead, isolated_room = self._room()
        if not (room or ahead) or time.monotonic() < self._claim_at:
            return None
        return ClaimRequest(
            self._name,
            self._options.queues,
            min(room, MAX_BATCH),
            self._options.lease,
            isolated_limit=isolated_room,
            isolated_types=[*self._isolated_types, *learned_isolated],
            idle=not self._pool.running,
            skip_alone=self._run_alone.should_skip(self._pool.running.keys()),
            limited_types=self._limiter.types,
            ahead=ahead if room <= MAX_BATCH else 0,
            short_types=self._pace.short_types,
            running=Counter([each.claim.fair_key for each in self._pool.running.values()]),
            turns=self._turns,
        )

    def _start(self, claimed: ClaimResult) -> None:
        self._run_alone.note(claimed)
        self._pool.start(claimed.claims)
        now = time.monotonic()
        taken = len(claimed.claims) + len(claimed.candidates)
        if not (claimed.has_more or (taken and claimed.cut_short)) and taken < MAX_BATCH:
            self._claim_at = now + self._poll
        self._found_nothing_due = not (taken or claimed.has_more or self._pool.running)

    def _hand_back_unheard_claims(self) -> None:
        known = self._pool.running.keys() | {r.ref for r in (*self._unwritten, *self._blocked)}
        unheard = get_store().held_by(self._name).keys() - known
        self._after_write(write_results([AttemptResult(*k, lifecycle.released()) for k in unheard]))
        self._claim_in_doubt = False
        self._look_again_at = time.monotonic() + self._options.renewal_interval
