"""A key's lines: its due jobs in each queue, and how many of them its limit has room for.

Each queue has a line of its own, whose first jobs are free for a claim. An earlier job in another
worker's queue keeps a place only briefly, so a queue that nobody gets to keeps no other waiting.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from jobs.core.limit import Limit, Starts
from jobs.core.order import LEVEL_LENGTH
from jobs.core.states import Wait
from jobs.db import sql
from jobs.limits import statements
from jobs.store import get_store, waiting
from jobs.store.statements import Call, Rows
from jobs.store.waiting import BATCH, Move


class Waiting(NamedTuple):
    """A due job."""

    key: str
    queue: str
    lane: str
    due: float | str
    """Its due time, in a form that sorts."""
    id: int
    held: bool
    paused: bool
    is_new: bool
    """It has only just become free."""

    @property
    def rank(self) -> tuple[str, float | str, int]:
        return self.lane[:LEVEL_LENGTH], self.due, self.id

    def freed(self) -> Move:
        """This also stores its key."""
        old = Wait.LIMIT if self.held else Wait.WORKER
        return Move(self.id, old.value, Wait.WORKER.value, self.key)


Lines = defaultdict[str, list[Waiting]]
"""By key."""


class Use(NamedTuple):
    """How much of a key's limit was taken at the time ``at``."""

    running: int
    starts: Starts
    turn: str | None
    at: datetime

    def room(self, limit: Limit) -> int:
        return min(limit.room(self.running, self.starts, self.at.timestamp()), BATCH)


def by_queue(jobs: Iterable[Waiting], turn: str | None) -> list[list[Waiting]]:
    """Each line in order: by priority, in turns among lanes from after ``turn``, by due time."""
    lines, ahead = defaultdict(list), Counter[tuple[str, str]]()
    for job in sorted({job.id: job for job in jobs if not job.paused}.values()):
        place = job.lane[:LEVEL_LENGTH], ahead[job.queue, job.lane], job.lane <= (turn or "")
        lines[job.queue].append((place, job))
        ahead[job.queue, job.lane] += 1
    return [[job for _, job in sorted(line)] for line in lines.values()]


def count_kept(job: Waiting, lines: Iterable[list[Waiting]], served: Collection[str]) -> int:
    """The places that are kept for jobs ahead of this one, in queues that are not ``served``."""
    others = (each for line in lines for each in line if served and each.queue not in served)
    return sum((each.held or each.is_new) and each.rank < job.rank for each in others)


def use_query(keys: Collection[str]) -> Call:
    return statements.READ_USE.each([{"key": key} for key in keys])


def uses_of(rows: Rows) -> dict[str, Use]:
    aware = sql.time_zone_setter()
    return {
        key: Use(count, json.loads(starts or "[]"), turn, aware(at))
        for key, count, starts, turn, at in rows
    }


def line_query(lengths: Mapping[str, int]) -> Call:
    """For that many of the first jobs in each of a key's lines."""
    return statements.READ_LINES.each([{"key": key, "length": n} for key, n in lengths.items()])


def lines_of(rows: Rows) -> Lines:
    lines = defaultdict(list)
    for job in map(Waiting._make, rows):
        lines[job.key].append(job)
    return lines


def read_lines(lengths: Mapping[str, int]) -> Lines:
    return lines_of(*get_store().run(line_query(lengths)))


def setting_aside(lines: Lines) -> list[Move]:
    """For the paused jobs in these lines, and those behind them, which would hide the others."""
    lanes = {job[:3]: job for line in lines.values() for job in line if job.paused}
    found = get_store().run(*(statements.LIST_PAUSED.once(**j._asdict()) for j in lanes.values()))
    return [move for rows in found for move in waiting.to_pause(rows)]


def holding(refused: Collection[Waiting]) -> list[Move]:
    """For these jobs and those behind them, which would only be refused one claim at a time."""
    first = {job[:3]: job for job in sorted(refused, reverse=True)}.values()
    found = get_store().run(*(statements.LIST_FREE_BEHIND.once(**job._asdict()) for job in first))
    keys: dict[int, str | None] = {id: None for rows in found for id, _ in rows}
    keys |= {job.id: job.key for job in refused}
    return [Move(id, Wait.WORKER.value, Wait.LIMIT.value, key) for id, key in keys.items()]


def list_keys(after: str, limit: int) -> list[str]:
    """The next keys that have due jobs, in order."""
    (rows,) = get_store().run(statements.LIST_KEYS.once(after=after, limit=limit))
    return [key for (key,) in rows]
