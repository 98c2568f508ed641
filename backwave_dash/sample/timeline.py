"""When each job of the reference workload was enqueued, and what became of it."""

import math
import random
from collections.abc import Iterator
from enum import Enum, auto
from itertools import accumulate, repeat

from backwave_dash.sample.mix import WeightedChoice

MINUTE, HOUR, DAY = 60, 3600, 86400

HISTORY = 30 * DAY
INCIDENT_START = 3 * HOUR
# Longer than any seeded job takes over all its attempts, so that none finishes in the future.
BACKLOG_START = 4 * MINUTE

INCIDENT_SHARE = 0.006
SMALLEST_INCIDENT = 30
DUE_SHARE = RETRYING_SHARE = 0.001


class Scenario(Enum):
    FINISHES = auto()
    """It succeeds or dead-letters, as often as its type does."""
    CANCELLED = auto()
    LATER = auto()
    DUE = auto()
    RETRYING = auto()
    INCIDENT = auto()


_USUAL_SCENARIOS = WeightedChoice(
    {Scenario.FINISHES: 97.2, Scenario.LATER: 2.3, Scenario.CANCELLED: 0.5}
)


def timeline(
    jobs: int, rng: random.Random, now: float, *, incident: bool
) -> Iterator[tuple[float, Scenario]]:
    """Each job's enqueue time (ascending Unix time) and scenario. Only times depend on ``now``."""
    backlog = [Scenario.DUE] * round(jobs * DUE_SHARE)
    backlog += [Scenario.RETRYING] * round(jobs * RETRYING_SHARE)
    recent = [_USUAL_SCENARIOS.draw(rng) for _ in range(jobs * INCIDENT_START // HISTORY)]
    if incident:
        size = max(round(jobs * INCIDENT_SHARE), min(SMALLEST_INCIDENT, jobs // 10))
        recent.extend(repeat(Scenario.INCIDENT, size))
    older = jobs - len(recent) - len(backlog)
    for moment in _arrival_times(older, now - HISTORY, now - INCIDENT_START, rng):
        yield moment, _USUAL_SCENARIOS.draw(rng)
    for scenarios, since, until in (
        (recent, INCIDENT_START, BACKLOG_START),
        (backlog, BACKLOG_START, MINUTE / 2),
    ):
        rng.shuffle(scenarios)
        times = _arrival_times(len(scenarios), now - since, now - until, rng)
        yield from zip(times, scenarios, strict=True)


def _arrival_times(count: int, since: float, until: float, rng: random.Random) -> Iterator[float]:
    """``count`` ascending times that are denser by day and on weekdays."""
    slots = math.ceil((until - since) / (HOUR / 2))
    width = (until - since) / slots
    bounds = [0.0, *accumulate(_traffic_level(since + slot * width) for slot in range(slots))]
    slot = 0
    for position in range(count):
        point = (position + rng.random()) / count * bounds[-1]
        while point > bounds[slot + 1]:
            slot += 1
        yield since + width * (slot + (point - bounds[slot]) / (bounds[slot + 1] - bounds[slot]))


def _traffic_level(moment: float) -> float:
    """Busiest at 14:00 UTC. The epoch began on a Thursday."""
    daylight = 1 + 0.65 * math.cos((moment % DAY - 14 * HOUR) / DAY * math.tau)
    return daylight * (0.6 if moment // DAY % 7 in (2, 3) else 1)
