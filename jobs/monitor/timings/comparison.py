"""What changed between two releases or two periods, per value: run time and failure rate."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

from jobs.core.query import LONG_AGO, Counts, JobQuery
from jobs.core.states import JobState
from jobs.db import reading
from jobs.monitor.breakdown import MIN_JOBS
from jobs.monitor.selection import select, select_timed
from jobs.monitor.selection.protocol import TimedGroups
from jobs.monitor.significance import FALSE_POSITIVE_RATE, Stratum, rank_interval, strength
from jobs.monitor.timings.percentiles import nearest_rank
from jobs.monitor.values import Grouping

# A change counts from both this ratio and this difference.
SMALLEST_TIME_CHANGE = (1.25, 5)
SMALLEST_RATE_CHANGE = (1.5, 0.005)
# The median shows a shift of all jobs with far fewer of them than p95 needs.
TESTED_PERCENTS = (50, 95)
# Each percentile and the failure rate, in both directions.
_TESTS_PER_VALUE = 2 * (len(TESTED_PERCENTS) + 1)


@dataclass(frozen=True, slots=True)
class Side:
    """One release or period, as the queries that select its jobs."""

    timed: JobQuery
    failed: JobQuery
    """By their attempts, so that a requeue moves no failure to the other side."""
    succeeded: JobQuery

    @classmethod
    def of(cls, query: JobQuery) -> "Side":
        """The query's period of finishing is also that of failing."""
        since, until = query.finished_since or LONG_AGO, query.finished_until
        ever = replace(query, finished_since=None, finished_until=None)
        failed = replace(ever, failed_since=since, failed_until=until)
        return cls(query, failed, replace(query, state=JobState.SUCCEEDED))


@dataclass(frozen=True, slots=True)
class Figures:
    """One value on one side."""

    jobs: int
    """Those with a run time."""
    p95: int | None
    failed: int
    """Jobs with a failed attempt. One that failed five times counts once."""
    succeeded: int

    @property
    def outcomes(self) -> int:
        return self.failed + self.succeeded

    @property
    def failure_rate(self) -> float | None:
        return self.failed / self.outcomes if self.outcomes else None


@dataclass(frozen=True, slots=True)
class Change:
    value: str
    before: Figures
    after: Figures
    p95_changed: bool
    rate_changed: bool
    """Both say that the difference is neither chance nor too small to matter."""

    @property
    def is_tested(self) -> bool:
        """Whether both sides have enough jobs to show a change in either figure."""
        sides = self.before, self.after
        return _have_enough_times(*sides) or _have_enough_outcomes(*sides)

    @property
    def p95_is_unsure(self) -> bool:
        """It differs enough to matter, and chance could explain that."""
        return not self.p95_changed and _p95_differs(self.before, self.after)

    @property
    def rate_is_unsure(self) -> bool:
        return not self.rate_changed and _rate_differs(self.before, self.after)

    @property
    def is_unsure(self) -> bool:
        return self.size == 1 and (self.p95_is_unsure or self.rate_is_unsure)

    @property
    def size(self) -> float:
        """The larger factor by which something changed, up or down. 1 if nothing did."""
        before, after = self.before, self.after
        pairs = [(1.0, 1.0)]
        if self.p95_changed:
            pairs.append((before.p95 or 1, after.p95 or 1))
        if self.rate_changed:
            # Without any failure, the rate is taken as that of half a failure.
            first, second = ((side.failed or 0.5) / side.outcomes for side in (before, after))
            pairs.append((first, second))
        return max(max(pair) / min(pair) for pair in pairs)


def has_failure_rate(query: JobQuery) -> bool:
    """False if the query selects jobs by how they ended, or by how long they took."""
    return not query.attempt_filters and not any(
        each.field.name in ("state", "phase", "error_type", "fingerprint", "run_ms")
        for each in query.filters
    )


def compare(group: Grouping, before: Side, after: Side, *, rates: bool = True) -> list[Change]:
    """Every value of either side: real changes first, the largest leading, then unsure ones."""
    with reading.snapshot():
        timed = [select_timed(side.timed, group) for side in (before, after)]
        old, new = (
            _figures(group, side, jobs, rates)
            for side, jobs in zip((before, after), timed, strict=True)
        )
        nothing = Figures(0, None, 0, 0)
        pairs = {v: (old.get(v, nothing), new.get(v, nothing)) for v in old.keys() | new.keys()}
        sizes = {v: sum(max(f.jobs, f.outcomes) for f in pair) for v, pair in pairs.items()}
        # Bonferroni's correction, with the allowance split among the values by their jobs.
        per_job = FALSE_POSITIVE_RATE / _TESTS_PER_VALUE / (sum(sizes.values()) or 1)
        errors = {value: per_job * size for value, size in sizes.items()}
        moved = {value: errors[value] for value, pair in pairs.items() if _p95_differs(*pair)}
        shifted = _shifted(timed, moved, [v for v in moved if _p95(old[v]) < _p95(new[v])])
    changes = [
        Change(value, *pair, value in shifted, _rate_changed(*pair, errors[value]))
        for value, pair in pairs.items()
    ]
    return sorted(changes, key=lambda c: (-c.size, not c.is_unsure, -sizes[c.value], c.value))


def _figures(group: Grouping, side: Side, timed: TimedGroups, rates: bool) -> dict[str, Figures]:
    def count(query: JobQuery) -> Counts:
        jobs, (dimension, key) = select(query), group
        return jobs.by_value(key) if dimension == "tag" else jobs.by_field(dimension)

    failed, succeeded = (count(side.failed), count(side.succeeded)) if rates else ({}, {})
    p95 = timed.at_ranks("run_ms", {v: [nearest_rank(n, 95)] for v, n in timed.sizes.items()})
    return {
        value: Figures(
            timed.sizes.get(value, 0),
            p95[value][0] if value in p95 else None,
            failed.get(value, 0),
            succeeded.get(value, 0),
        )
        for value in {*timed.sizes, *failed, *succeeded}
    }


def _p95(figures: Figures) -> int:
    return figures.p95 or 0


def _differ(low: float, high: float, smallest: tuple[float, float]) -> bool:
    return high >= low * smallest[0] and high - low >= smallest[1]


def _have_enough_times(before: Figures, after: Figures) -> bool:
    return min(before.jobs, after.jobs) >= MIN_JOBS


def _have_enough_outcomes(before: Figures, after: Figures) -> bool:
    return min(before.outcomes, after.outcomes) >= MIN_JOBS


def _p95_differs(before: Figures, after: Figures) -> bool:
    low, high = sorted((_p95(before), _p95(after)))
    return _have_enough_times(before, after) and _differ(low, high, SMALLEST_TIME_CHANGE)


def _shifted(
    sides: list[TimedGroups], errors: dict[str, float], slower: Collection[str]
) -> set[str]:
    """The values for which a percentile's two confidence intervals lie apart, the way p95 went."""
    shifted = set()
    for percent in TESTED_PERCENTS:
        old, new = (_intervals(jobs, percent, errors) for jobs in sides)
        for value in errors:
            low, high = (old[value], new[value]) if value in slower else (new[value], old[value])
            if low[2] < high[0] and _differ(low[1], high[1], SMALLEST_TIME_CHANGE):
                shifted.add(value)
    return shifted


def _intervals(
    jobs: TimedGroups, percent: int, errors: dict[str, float]
) -> dict[str, tuple[float, int, float]]:
    """Per value, the percentile between its lower and its upper bound."""
    bounds = {v: rank_interval(jobs.sizes[v], percent, error) for v, error in errors.items()}
    ranks = {
        value: [max(low, 1), nearest_rank(jobs.sizes[value], percent), min(high, jobs.sizes[value])]
        for value, (low, high) in bounds.items()
    }
    return {
        v: (low if bounds[v][0] else 0, ms, high if bounds[v][1] <= jobs.sizes[v] else math.inf)
        for v, (low, ms, high) in jobs.at_ranks("run_ms", ranks).items()
    }


def _rate_differs(before: Figures, after: Figures) -> bool:
    low, high = sorted((before.failure_rate or 0, after.failure_rate or 0))
    return _have_enough_outcomes(before, after) and _differ(low, high, SMALLEST_RATE_CHANGE)


def _rate_changed(before: Figures, after: Figures, error: float) -> bool:
    if not _rate_differs(before, after):
        return False
    low, high = sorted((before, after), key=lambda figures: figures.failure_rate or 0)
    table = Stratum(high.outcomes, low.outcomes, high.failed, low.failed)
    return strength([table]) >= -math.log(error)
