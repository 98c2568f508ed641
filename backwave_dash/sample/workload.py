"""The reference workload, as rows of the job, attempt and tag tables."""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import islice

from backwave_dash.sample import mix
from backwave_dash.sample.incident import Incident, cause_for
from backwave_dash.sample.recordings import Failure, RecordedRun, Recording, recordings
from backwave_dash.sample.releases import SLOW_TENANTS_SHARE, Deploys
from backwave_dash.sample.timeline import DAY, HOUR, Scenario, timeline
from jobs.codec.crypto import seal

COLUMNS = {
    "backwave_job": (
        "id, wire_name, queue, enqueued_at, max_attempts, payload, "
        "state, error_type, fingerprint, due_at, finished_at, attempts, budget, retrying, output, "
        "run_ms, wait_ms, worker_ms, release"
    ),
    "backwave_attempt": (
        "job_id, number, worker, release, due_at, started_at, finished_at, outcome, "
        "error_type, error, fingerprint, failed_at, dead_lettered"
    ),
    "backwave_tag": "job_id, key, value",
}
BATCH = 5000

DEAD_SHARE = 0.014
RETRIED_SHARE = 0.02
WORKERS = ("jobs-1:2114", "jobs-1:2115", "jobs-2:1873", "jobs-2:1874")
# Median seconds from due to claimed.
WAITS = {"critical": 0.03, "default": 0.2, "reports": 0.8, "bulk": 2}
# Times are log-normal with these spreads, and some runs are stragglers with a Pareto tail.
RUN_SPREAD, WAIT_SPREAD = 0.35, 1.0
STRAGGLER_SHARE, STRAGGLER_SHAPE = 0.03, 1.3
LONGEST_SECONDS = 900

_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001

Row = tuple[object, ...]


@dataclass(frozen=True, slots=True)
class RowBatch:
    jobs: list[Row] = field(default_factory=list)
    attempts: list[Row] = field(default_factory=list)
    tags: list[Row] = field(default_factory=list)

    def by_table(self) -> Iterator[tuple[str, list[Row]]]:
        return zip(COLUMNS, (self.jobs, self.attempts, self.tags), strict=True)


@dataclass(slots=True)
class _Runs:
    """One job's attempts so far."""

    job_id: int
    recording: Recording
    release: str
    slowness: int
    count: int = 0
    run_ms: int = 0
    wait_ms: int = 0
    worker_ms: int = 0


class Workload:
    """The same jobs for the same size and seed, over the 30 days before ``now``."""

    def __init__(self, jobs: int, seed: int, now: datetime, *, incident: bool = True) -> None:
        self._now = now.timestamp()
        self._rng = random.Random(f"workload {seed}")
        self._timeline = timeline(jobs, self._rng, self._now, incident=incident)
        self._recordings = recordings()
        self._cause = cause_for(seed)
        self._outage = self._recordings[self._cause.kind].failure(self._cause.fault)
        self._deploys = Deploys(jobs, seed, slowdown=incident)
        self._seal = lru_cache(maxsize=20_000)(seal)
        self._batch = RowBatch()
        self.failures: set[Failure] = set()
        """Those that an attempt has had so far."""
        self.releases: dict[str, float] = {}
        """When the first attempt of each started."""
        self.incident = Incident(
            self._cause.tag, self._cause.kind.job_type.wire_name, self._outage.error_type, []
        )

    def batches(self, first_id: int) -> Iterator[RowBatch]:
        numbered = enumerate(self._timeline)
        while plan := list(islice(numbered, BATCH)):
            self._batch = RowBatch()
            for position, (moment, scenario) in plan:
                self._add_job(first_id + position, position, moment, scenario)
            yield self._batch

    def _add_job(self, id: int, position: int, moment: float, scenario: Scenario) -> None:
        rng, deploys, order = self._rng, self._deploys, mix.order_number(position)
        release = deploys.hand_back_at(position)
        deferred = scenario is Scenario.LATER or scenario is Scenario.CANCELLED
        kind = (mix.DEFERRED_TYPE if deferred else mix.ANY_TYPE).draw(rng)
        tags: dict[str | None, str] = {
            "tenant": mix.TENANT.draw(rng),
            "region": mix.REGION.draw(rng),
            "amount-band": mix.BAND.draw(rng),
        }
        if rng.random() < mix.PRIORITY_SHARE:
            tags[None] = "priority"
        if scenario is Scenario.INCIDENT:
            kind = self._cause.kind
            tags[self._cause.tag.key] = self._cause.tag.value
            self.incident.job_ids.append(id)
        elif deploys.slowdown and not deferred and deploys.is_extra_job(release, rng):
            kind = deploys.slowdown.kind
            if rng.random() < SLOW_TENANTS_SHARE:
                tags["tenant"] = deploys.slowdown.tenant

        recording = self._recordings[kind]
        runs = recording.runs[tags["amount-band"]]
        run = runs[int(rng.random() * len(runs))]
        if not recording.has_amount:
            del tags["amount-band"]
        if recording.has_order:
            tags["order"] = order
            payload = seal(run.payload % (tags["tenant"], order))
        else:
            payload = self._seal(run.payload % tags["tenant"])
        self._batch.tags.extend([(id, *tag) for tag in (*tags.items(), *recording.labels)])

        job_type, enqueued = recording.job_type, _timestamp(moment)
        start = (id, job_type.wire_name, job_type.queue, enqueued, job_type.max_attempts, payload)
        if deferred or scenario is Scenario.DUE:
            end = self._unstarted_columns(recording, moment, scenario) + (None,) * 4
        else:
            done = _Runs(id, recording, release, deploys.factor(release, tags["tenant"], kind))
            end = self._run(done, run, moment, scenario)
            end += (done.run_ms, done.wait_ms, done.worker_ms, release)
        self._batch.jobs.append(start + end)

    def _unstarted_columns(self, recording: Recording, moment: float, scenario: Scenario) -> Row:
        """The columns from ``state`` to ``output``, of a job that has never run."""
        state, due, finished = "scheduled", moment, None
        if scenario is Scenario.LATER:
            due = self._now + self._rng.uniform(HOUR, 14 * DAY)
        elif scenario is Scenario.CANCELLED:
            state, due = "cancelled", moment + self._rng.uniform(2 * DAY, 14 * DAY)
            finished = _timestamp(moment + self._rng.random() * min(DAY, self._now - moment))
        budget = recording.job_type.max_attempts
        return state, None, None, _timestamp(due), finished, 0, budget, False, None

    def _run(self, done: _Runs, run: RecordedRun, due: float, scenario: Scenario) -> Row:
        """The same, of a job that has run. Its attempts are added too."""
        id, recording = done.job_id, done.recording
        rng, budget = self._rng, recording.job_type.max_attempts
        failure, failures, roll = None, 0, rng.random()
        if scenario is Scenario.INCIDENT:
            failure, failures = self._outage, budget
        elif scenario is Scenario.FINISHES and roll < DEAD_SHARE * recording.kind.failure_factor:
            failure = recording.any_failure.draw(rng)
            failures = budget = 1 if failure.is_permanent else budget
        elif scenario is Scenario.RETRYING or roll > 1 - RETRIED_SHARE:
            failure, failures = recording.transient_failure.draw(rng), 1

        error = (failure.error_type, failure.fingerprint) if failure else ()
        for number in range(1, failures + 1):
            is_last = number == budget
            due_at, ended, finished_at = self._attempt(done, due, failure, is_last)
            if is_last:
                return "dead_lettered", *error, due_at, finished_at, number, 0, False, None
            due = ended + 5 * 2 ** (number - 1) * rng.uniform(0.75, 1.25)
        if failure and scenario is Scenario.RETRYING:
            due_at = _timestamp(self._now + rng.uniform(20, 600))
            return "scheduled", *error, due_at, None, 1, budget - 1, True, None

        number, left = failures + 1, budget - failures
        due_at, _, finished_at = self._attempt(done, due, None)
        self._batch.tags.extend([(id, *tag) for tag in run.runtime_tags])
        return "succeeded", None, None, due_at, finished_at, number, left, False, run.output

    def _attempt(
        self, done: _Runs, due: float, failure: Failure | None, is_last: bool = True
    ) -> tuple[str, float, str]:
        """Add one attempt. Returns when it was due, and when it ended as a number and as text."""
        draw, gauss, recording = self._rng.random, self._rng.gauss, done.recording
        wait = 0.002 + WAITS[recording.job_type.queue] * math.exp(gauss(0, WAIT_SPREAD))
        run = recording.seconds * done.slowness * math.exp(gauss(0, RUN_SPREAD))
        if draw() < STRAGGLER_SHARE:
            run *= 1 + self._rng.paretovariate(STRAGGLER_SHAPE)
        # The latest jobs must still get through all of their attempts before now.
        longest = min((self._now - due) / 30, LONGEST_SECONDS)
        done.wait_ms, done.run_ms = int(1000 * min(wait, longest)), int(1000 * min(run, longest))
        done.count, done.worker_ms = done.count + 1, done.worker_ms + done.run_ms
        # With half a millisecond more, rounding the stored times changes no whole one.
        started = due + (done.wait_ms + 0.5) / 1000
        ended = started + (done.run_ms + 0.5) / 1000
        self.releases[done.release] = min(started, self.releases.get(done.release, started))
        due_at, finished_at = _timestamp(due), _timestamp(ended)
        worker = WORKERS[int(draw() * len(WORKERS))]
        end: Row = ("succeeded", None, None, None, None, None)
        if failure:
            self.failures.add(failure)
            error = (failure.error_type, failure.error, failure.fingerprint)
            end = ("failed", *error, finished_at, is_last)
        self._batch.attempts.append(
            (
                done.job_id,
                done.count,
                worker,
                done.release,
                due_at,
                _timestamp(started),
                finished_at,
                *end,
            )
        )
        return due_at, ended, finished_at


def _timestamp(moment: float) -> str:
    """UTC, in the text that Django stores on SQLite."""
    return str(_EPOCH + timedelta(0, moment))
