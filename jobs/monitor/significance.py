"""Whether a difference between two sets of jobs is too large to be chance, and enough to matter.

Cases are the jobs in question, such as dead letters, and controls are those to compare them with.

Each job type gives a 2x2 table: case or control, with or without the tag. Comparing within types
keeps a tag from being blamed for being common on a type that fails a lot. The evidence is an upper
bound on the one-sided p-value of the exact test over all those tables. The threshold is a weighted
Bonferroni correction: a tag on a fraction f of the compared jobs needs p <= 0.001 * f.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

# The chance of naming any suspect when tags and outcomes are unrelated, if a job has
# up to TAGS_PER_JOB tags. With twice as many tags, twice the chance.
FALSE_POSITIVE_RATE = 0.01
TAGS_PER_JOB = 10


@dataclass(frozen=True, slots=True)
class Stratum:
    """One job type's cases and controls, and how many of each have the tag."""

    cases: int
    controls: int
    cases_tagged: int
    controls_tagged: int

    @property
    def tagged(self) -> int:
        return self.cases_tagged + self.controls_tagged

    @property
    def jobs(self) -> int:
        return self.cases + self.controls

    @property
    def mirrored(self) -> "Stratum":
        """The same evidence, as an excess of jobs without the tag among the controls."""
        untagged = self.controls - self.controls_tagged, self.cases - self.cases_tagged
        return Stratum(self.controls, self.cases, *untagged)


@dataclass(frozen=True, slots=True)
class Evidence:
    baseline: float
    strength: float
    """Chance gives such an excess with a probability of at most ``exp(-strength)``."""


def assess(strata: Sequence[Stratum], share: float, weight: float = 1) -> Evidence | None:
    """The evidence against a tag that is on ``share`` of the cases, if it stands out.

    If tags are tested in several sets of jobs, the ``weight`` of each must add up to one.
    """
    cases = sum(stratum.cases for stratum in strata)
    if not cases:
        return None
    baseline = sum(s.cases * s.controls_tagged / s.controls for s in strata) / cases
    # The two differ when a type has cases and nothing to compare them with.
    share = min(share, sum(stratum.cases_tagged for stratum in strata) / cases)
    if share - baseline < _smallest_excess(baseline):
        return None
    # Bonferroni's correction, with the allowance split among all tags by how common each is. The
    # parts add up to the whole without anyone counting the tags that were never looked at.
    prevalence = sum(s.tagged for s in strata) / sum(s.jobs for s in strata)
    allowance = FALSE_POSITIVE_RATE * weight * prevalence / TAGS_PER_JOB
    found = strength(strata)
    return Evidence(baseline, found) if found >= -math.log(allowance) else None


def _smallest_excess(baseline: float) -> float:
    """How far a share must exceed the baseline: half of it, within 2 to 10 percentage points."""
    return min(max(baseline / 2, 0.02), 0.1)


def strength(strata: Sequence[Stratum]) -> float:
    """Minus the log of Chernoff's bound on the stratified exact test's one-sided p-value.

    Unlike a normal approximation, the bound holds for the smallest counts.
    """
    # A type whose jobs all have the tag, or all lack it, says nothing about it.
    mixed = [stratum for stratum in strata if 0 < stratum.tagged < stratum.jobs]
    # Drawing without replacement is bounded by drawing with it (Hoeffding, 1963). Any margin of a
    # table may stand for the draws, and the smallest gives the tightest bound.
    mixed = [s.mirrored if s.cases + s.tagged > s.jobs else s for s in mixed]
    seen = sum(stratum.cases_tagged for stratum in mixed)
    draws = [(min(s.cases, s.tagged), max(s.cases, s.tagged) / s.jobs) for s in mixed]

    def mean(tilt: float) -> float:
        odds = math.exp(tilt)
        return sum(n * p * odds / (1 - p + p * odds) for n, p in draws)

    low, high = 0.0, 40.0
    for _ in range(30):
        middle = (low + high) / 2
        low, high = (middle, high) if mean(middle) < seen else (low, middle)
    return low * seen - sum(n * math.log1p(p * math.expm1(low)) for n, p in draws)


def rank_interval(jobs: int, percent: int, error: float) -> tuple[int, int]:
    """The ranks between which the true percentile lies, each but for a chance of ``error``.

    They are 0 or ``jobs + 1`` where there are too few jobs to tell. This is Chernoff's bound on the
    binomial distribution, so it assumes nothing about how the durations are distributed.
    """

    def unlikely_from(share: float) -> int:
        """The least count that is too far above the expected one."""

        def is_unlikely(count: int) -> bool:
            seen = count / jobs
            rest = (1 - seen) * math.log((1 - seen) / (1 - share)) if seen < 1 else 0
            return jobs * (seen * math.log(seen / share) + rest) >= -math.log(error)

        return bisect_left(range(jobs + 1), True, math.ceil(jobs * share), key=is_unlikely)

    return jobs + 1 - unlikely_from(1 - percent / 100), unlikely_from(percent / 100)
