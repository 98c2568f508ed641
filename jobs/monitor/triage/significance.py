"""Whether a tag's excess among dead letters is too large to be chance, and large enough to matter.

docs/suspects.md explains the method.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

# The chance of naming any suspect when tags and failures are unrelated, if a job has
# up to TAGS_PER_JOB tags. With twice as many tags, twice the chance.
FALSE_POSITIVE_RATE = 0.01
TAGS_PER_JOB = 10


@dataclass(frozen=True, slots=True)
class Stratum:
    """One job type's dead letters and comparable jobs, and how many of each have the tag."""

    dead: int
    succeeded: int
    dead_tagged: int
    succeeded_tagged: int

    @property
    def tagged(self) -> int:
        return self.dead_tagged + self.succeeded_tagged

    @property
    def jobs(self) -> int:
        return self.dead + self.succeeded


@dataclass(frozen=True, slots=True)
class Evidence:
    baseline: float
    strength: float
    """Chance gives such an excess with a probability of at most ``exp(-strength)``."""


def assess(strata: Sequence[Stratum], share: float) -> Evidence | None:
    """The evidence against a tag that is on ``share`` of the dead letters, if it stands out."""
    dead = sum(stratum.dead for stratum in strata)
    if not dead:
        return None
    baseline = sum(s.dead * s.succeeded_tagged / s.succeeded for s in strata) / dead
    # The two differ when a type has dead letters and nothing to compare them with.
    share = min(share, sum(stratum.dead_tagged for stratum in strata) / dead)
    if share - baseline < smallest_excess(baseline):
        return None
    # Bonferroni's correction, with the allowance split among all tags by how common each is. The
    # parts add up to the whole without anyone counting the tags that were never looked at.
    prevalence = sum(s.tagged for s in strata) / sum(s.jobs for s in strata)
    allowance = FALSE_POSITIVE_RATE * prevalence / TAGS_PER_JOB
    found = strength(strata)
    return Evidence(baseline, found) if found >= -math.log(allowance) else None


def smallest_excess(baseline: float) -> float:
    """How far a share must exceed the baseline: half of it, within 2 to 10 percentage points."""
    return min(max(baseline / 2, 0.02), 0.1)


def strength(strata: Sequence[Stratum]) -> float:
    """Minus the log of Chernoff's bound on the stratified exact test's one-sided p-value.

    Unlike a normal approximation, the bound holds for the smallest counts.
    """
    # A type whose jobs all have the tag, or all lack it, says nothing about it.
    mixed = [stratum for stratum in strata if 0 < stratum.tagged < stratum.jobs]
    seen = sum(stratum.dead_tagged for stratum in mixed)
    # Drawing without replacement is bounded by drawing with it (Hoeffding, 1963). Either margin of
    # a table may stand for the draws, and the smaller gives the tighter bound.
    draws = [(min(s.dead, s.tagged), max(s.dead, s.tagged) / s.jobs) for s in mixed]

    def mean(tilt: float) -> float:
        odds = math.exp(tilt)
        return sum(n * p * odds / (1 - p + p * odds) for n, p in draws)

    low, high = 0.0, 40.0
    for _ in range(30):
        middle = (low + high) / 2
        low, high = (middle, high) if mean(middle) < seen else (low, middle)
    return low * seen - sum(n * math.log1p(p * math.expm1(low)) for n, p in draws)
