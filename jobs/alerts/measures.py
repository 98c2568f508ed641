"""A rule's figures over one window, and the jobs behind each. Call these inside a snapshot."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from jobs.alerts.rule import LONGEST_WINDOW, MEASURED_STATES, Rule
from jobs.core.query import Counts, JobQuery
from jobs.core.states import AlertMeasure, FailureStatus, JobState, Unmuted
from jobs.core.tags import JobTagPredicate
from jobs.db import reading
from jobs.filters.cursors import ListOrder
from jobs.models import PrunedUntil
from jobs.monitor.selection import select, select_timed
from jobs.monitor.selection.protocol import ALL
from jobs.monitor.timings.percentiles import nearest_rank
from jobs.monitor.triage.failures import load_failures
from jobs.monitor.waiting import earliest_due

# A figure clears at once when it is down to this share of the threshold.
WELL_BELOW = 0.5
# An attempt is stored a moment after the time that it records.
COMMIT_LAG = timedelta(seconds=0.5)
_ORDERS = {
    AlertMeasure.RUN_P95: ListOrder.SLOWEST,
    AlertMeasure.OLDEST_WAIT: ListOrder.LONGEST_WAIT,
}


@dataclass(frozen=True, slots=True)
class Reading:
    figure: float
    """A count, a fraction or seconds."""
    jobs: int | None = None
    """For a rate or a percentile: how many jobs it rests on."""
    fingerprints: frozenset[str] = frozenset()
    """For new failures: which."""

    def is_sure(self, rule: Rule) -> bool:
        return self.jobs is None or self.jobs >= rule.min_jobs

    def is_above(self, rule: Rule) -> bool:
        return self.figure > rule.above and self.is_sure(rule)


Readings = dict[str, Reading]
"""By value, or under ``ALL``. A value that is missing has nothing to measure."""


@dataclass(frozen=True, slots=True)
class Window:
    """A rule at one moment, with the times of its filter fixed."""

    rule: Rule
    query: JobQuery
    since: datetime
    until: datetime

    @classmethod
    def now(cls, rule: Rule, covered_until: datetime | None = None) -> "Window":
        """It reaches back to ``covered_until`` at least, and never into what has been pruned."""
        since = cls.ending(rule, until := reading.now()).since
        if covered_until:
            since = max(min(since, covered_until - COMMIT_LAG), until - LONGEST_WINDOW)
        if rule.measure.needs_min_jobs:
            pruned = PrunedUntil.objects.values_list("time", flat=True)
            since = min(max([since, *pruned.filter(state__in=MEASURED_STATES)]), until)
        return cls.ending(rule, until, since)

    @classmethod
    def ending(cls, rule: Rule, until: datetime, since: datetime | None = None) -> "Window":
        # The index answers for whole seconds without asking the table.
        since = since or (until - rule.window).replace(microsecond=0)
        return cls(rule, rule.query(), since, until)

    @property
    def measured(self) -> Rule:
        """The rule, with this window's real length."""
        length = timedelta(seconds=int((self.until - self.since).total_seconds()))
        return replace(self.rule, window=length or self.rule.window)

    @property
    def order(self) -> ListOrder | None:
        """The one that puts the jobs behind a figure first."""
        return _ORDERS.get(self.rule.measure)

    def jobs(self, value: str = ALL) -> JobQuery:
        """Those that a value's figure is about."""
        query = self.query
        if value != ALL and self.rule.per:
            query = query.with_predicate(JobTagPredicate.has_key_value(self.rule.per, value))
        if self.rule.measure is AlertMeasure.RUN_P95:
            timed = replace(query, min_run_ms=query.min_run_ms or 0)
            return replace(timed, finished_since=self.since, finished_until=self.until)
        if self.rule.measure is AlertMeasure.OLDEST_WAIT:
            due_by = self.until - timedelta(seconds=self.rule.above * WELL_BELOW)
            until = due_by + timedelta.resolution
            return replace(query, state=JobState.SCHEDULED, due_until=until)
        is_any = self.rule.measure is AlertMeasure.NEW_FAILURE
        unmuted = Unmuted.ATTEMPTS if is_any else Unmuted.DEAD_LETTERS
        return replace(query, failed_since=self.since, failed_until=self.until, unmuted=unmuted)

    def read(self) -> Readings:
        match self.rule.measure:
            case AlertMeasure.DEAD_LETTERS:
                return {value: Reading(dead) for value, dead in self._count(self.jobs()).items()}
            case AlertMeasure.FAILURE_RATE:
                return self._failure_rates()
            case AlertMeasure.OLDEST_WAIT:
                return self._oldest_waits()
            case AlertMeasure.RUN_P95:
                return self._run_p95()
            case AlertMeasure.NEW_FAILURE:
                return self._new_failures()

    def lacks_key(self) -> bool:
        """Whether no job at all has the rule's key, so that it can never fire."""
        if not (key := self.rule.per):
            return False
        return not select(JobQuery(tag_predicates=[JobTagPredicate.has_key(key)])).newest(1, None)

    def _count(self, query: JobQuery) -> Counts:
        if self.rule.per:
            return select(query).by_value(self.rule.per)
        return {ALL: count} if (count := select(query).count()) else {}

    def _failure_rates(self) -> Readings:
        if not (dead := self._count(self.jobs())):
            return {}
        # A success has no error, but it does have a release.
        anything = replace(self.query.without_failure(), release=self.query.release)
        succeeded = self._count(
            replace(
                anything,
                state=JobState.SUCCEEDED,
                finished_since=self.since,
                finished_until=self.until,
            )
        )
        ended = {value: count + succeeded.get(value, 0) for value, count in dead.items()}
        return {value: Reading(dead[value] / jobs, jobs) for value, jobs in ended.items()}

    def _oldest_waits(self) -> Readings:
        due_by = self.until - timedelta(seconds=self.rule.above * WELL_BELOW)
        earliest = earliest_due(self.query, self.rule.per, due_by)
        return {v: Reading((self.until - due).total_seconds()) for v, due in earliest.items()}

    def _run_p95(self) -> Readings:
        jobs = select_timed(self.jobs(), ("tag", self.rule.per) if self.rule.per else None)
        enough = {value: n for value, n in jobs.sizes.items() if n >= self.rule.min_jobs}
        found = jobs.at_ranks("run_ms", {v: [nearest_rank(n, 95)] for v, n in enough.items()})
        return {value: Reading(ms / 1000, enough[value]) for value, (ms,) in found.items()}

    def _new_failures(self) -> Readings:
        sizes = select(self.jobs()).by_field("fingerprint")
        found = defaultdict(set)
        for failure in load_failures(dict.fromkeys(sizes, 0)):
            began = (
                failure.first_at if failure.status is FailureStatus.OPEN else failure.regressed_at
            )
            if began and began >= self.since and not failure.backfilled:
                for value in self._count(replace(self.jobs(), fingerprint=failure.fingerprint)):
                    found[value].add(failure.fingerprint)
        return {v: Reading(len(new), fingerprints=frozenset(new)) for v, new in found.items()}
