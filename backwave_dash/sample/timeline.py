"""When each job of the reference workload was enqueued, and what became of it."""

import math
import random
from collections.abc import Iterator
from enum import Enum, auto
from itertools import accumulate, repeat

from backwave_dash.sample.mix import Weighted

MINUTE, HOUR, DAY = 60, 3600, 86400

HISTORY = 30 * DAY
INCIDENT_START = 3 * HOUR
# Longer than any seeded job takes over all its attempts, so that none finishes in the future.
BACKLOG_START = 4 * MINUTE

INCIDENT_SHARE = 0.006
SMALLEST_INCIDENT = 30
DUE_SHARE = RETRYING_SHARE = 0.001


class Fate(Enum):
    ENDS = auto()
    """It succeeds or dead-letters, as often as its type does."""
    CANCELLED = auto()
    LATER = auto()
    DUE = auto()
    RETRYING = auto()
    INCIDENT = auto()


_USUAL = Weighted({Fate.ENDS: 97.2, Fate.LATER: 2.3, Fate.CANCELLED: 0.5})


def timeline(
    jobs: int, rng: random.Random, now: float, *, incident: bool
) -> Iterator[tuple[float, Fate]]:
    """Rising times, in seconds since the epoch. Only they depend on ``now``; the fates do not."""
    backlog = [Fate.DUE] * round(jobs * DUE_SHARE) + [Fate.RETRYING] * round(jobs * RETRYING_SHARE)
    recent = [_USUAL.draw(rng) for _ in range(jobs * INCIDENT_START // HISTORY)]
    if incident:
        size = max(round(jobs * INCIDENT_SHARE), min(SMALLEST_INCIDENT, jobs // 10))
        recent.extend(repeat(Fate.INCIDENT, size))
    older = jobs - len(recent) - len(backlog)
    for moment in _rhythm(older, now - HISTORY, now - INCIDENT_START, rng):
        yield moment, _USUAL.draw(rng)
    for fates, since, until in (
        (recent, INCIDENT_START, BACKLOG_START),
        (backlog, BACKLOG_START, MINUTE / 2),
    ):
        rng.shuffle(fates)
        yield from zip(_rhythm(len(fates), now - since, now - until, rng), fates, strict=True)


def _rhythm(count: int, since: float, until: float, rng: random.Random) -> Iterator[float]:
    """``count`` rising times that are denser by day and on weekdays."""
    slots = math.ceil((until - since) / (HOUR / 2))
    width = (until - since) / slots
    bounds = [0.0, *accumulate(_traffic(since + slot * width) for slot in range(slots))]
    slot = 0
    for position in range(count):
        point = (position + rng.random()) / count * bounds[-1]
        while point > bounds[slot + 1]:
            slot += 1
        yield since + width * (slot + (point - bounds[slot]) / (bounds[slot + 1] - bounds[slot]))


def _traffic(moment: float) -> float:
    """Busiest at 14:00 UTC. The epoch began on a Thursday."""
    daylight = 1 + 0.65 * math.cos((moment % DAY - 14 * HOUR) / DAY * math.tau)
    return daylight * (0.6 if moment // DAY % 7 in (2, 3) else 1)
