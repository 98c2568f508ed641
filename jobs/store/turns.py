"""Who runs next: by queue, then by priority, then in turns among fair keys, then by due time.

A lane holds the jobs of one priority and fair key that can start, and is one range of an index. A
level is the lanes of one queue and priority. A worker that serves every queue has the queue ``""``.
"""

import heapq
import math
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from jobs.core.order import LEVEL_LENGTH
from jobs.store.waiting import Place, Returning

# While vacuum cannot remove them, the jobs that have left a lane lie at its head. So a busy worker
# goes on after the last that it took, and after this many seconds looks from the head again.
FRESH_START = 0.5
# It does so for lanes that gave this many jobs since then, up to this many lanes.
BUSY_LANE, MAX_PLACES = 8, 32

_AFTER_LEVELS = "~"
_TURNS_PER_LEVEL = 10**8


class Lane(NamedTuple):
    queue: str
    name: str

    @property
    def level(self) -> tuple[str, str]:
        return self.queue, self.name[:LEVEL_LENGTH]


class Range(NamedTuple):
    """The lanes from ``lane`` and before ``end``. The first starts after a place."""

    queue: str
    lane: str
    due: str
    id: int
    end: str


class Pick(NamedTuple):
    """How many jobs to take from a lane. The n-th of them has the turn ``turn`` + n."""

    queue: str
    lane: str
    due: str
    id: int
    jobs: int
    turn: int


class Turns:
    """What a worker remembers from one claim to the next."""

    def __init__(self) -> None:
        self.returning = Returning()
        self.blocked: set[Lane] = set()
        """Those at whose head a paused backlog is being moved aside."""
        self.passed: dict[Lane, float] = {}
        """Those that had a job and gave none, as when it is locked, and until when to pass them."""
        # For each level that has had several lanes: the one that had the latest turn.
        self._last: dict[tuple[str, str], str] = {}
        self._places: dict[Lane, Place] = {}
        self._given = Counter[Lane]()
        self._start_at = 0.0

    @property
    def is_fresh(self) -> bool:
        """Whether the next claim reads every lane from its head."""
        if self._places and time.monotonic() >= self._start_at:
            self.start_afresh()
        return not self._places

    def start_afresh(self) -> None:
        self._places.clear()
        self._given.clear()

    def ranges(self, queues: Sequence[str]) -> list[Range]:
        """They cover every lane, in the order in which the lanes have their turns."""
        found = []
        for queue in queues or [""]:
            last = {level: name for (each, level), name in self._last.items() if each == queue}
            marked = [*last.values(), *(lane.name for lane in self._places if lane.queue == queue)]
            cuts = {"", _AFTER_LEVELS, *marked, *(f"{name}\x01" for name in marked)}
            cuts |= {*last, *(f"{int(level) + 1:03}" for level in last)}
            spans = sorted(
                (start[:LEVEL_LENGTH], start <= last.get(start[:LEVEL_LENGTH], ""), start, end)
                for start, end in pairwise(sorted(cuts))
            )
            for *_, start, end in spans:
                place = self._places.get(Lane(queue, start), Place())
                found.append(Range(queue, start, *place, end))
        return found

    def share(self, lanes: Sequence[Lane], running: Mapping[str, int], jobs: int) -> list[Pick]:
        """Give each job to the first of the lanes whose fair key has the fewest running.

        The next level comes in only behind a lone lane, which has given all that it has by then.
        """
        now, picks = time.monotonic(), []
        open_lanes = (lane for lane in lanes if self.passed.get(lane, 0) < now)
        for number, (_, group) in enumerate(groupby(open_lanes, lambda lane: lane.level)):
            level = list(group)
            busy = [running.get(lane.name[LEVEL_LENGTH:], 0) for lane in level]
            for at, count in _shares(busy, jobs):
                place = self._places.get(level[at], Place())
                picks.append(Pick(*level[at], *place, count, number * _TURNS_PER_LEVEL + busy[at]))
            if len(level) > 1:
                self._last.setdefault(level[0].level, level[-1].name)
                break
        return picks

    def note(self, taken: Sequence[tuple[Lane, Place]], *, is_full: bool) -> None:
        """``taken`` is in the order of the turns. Without ``is_full``, the worker wanted more."""
        places = dict(taken)
        self._given.update(lane for lane, _ in taken)
        for lane in places:
            if lane.level in self._last:
                self._last[lane.level] = lane.name
        if not is_full:
            self.start_afresh()
            return
        if not self._places:
            self._start_at = time.monotonic() + FRESH_START
        for lane, place in places.items():
            is_busy = self._given[lane] >= BUSY_LANE or lane in self.blocked
            if is_busy and (lane in self._places or len(self._places) < MAX_PLACES):
                self._places[lane] = place
        if len(self._given) > 100 * MAX_PLACES:
            self._given.clear()

    def pass_over(self, lanes: Sequence[Lane]) -> None:
        """Until ``rest``. A blocked lane is costly to read, so that is passed over for a while."""
        until = time.monotonic() + FRESH_START
        self.passed |= {lane: until if lane in self.blocked else math.inf for lane in lanes}

    def rest(self) -> None:
        """The worker is full, or has looked at every lane."""
        self.passed = {lane: at for lane, at in self.passed.items() if lane in self.blocked}


def _shares(busy: Sequence[int], jobs: int) -> list[tuple[int, int]]:
    """Each lane that gets any, by its position, and how many."""
    if len(busy) == 1:
        return [(0, jobs)]
    heap, shares = sorted((count, at) for at, count in enumerate(busy)), Counter[int]()
    for _ in range(jobs):
        count, at = heap[0]
        heapq.heapreplace(heap, (count + 1, at))
        shares[at] += 1
    return sorted(shares.items())
