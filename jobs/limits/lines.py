"""A key's line: its due jobs in order, and how many of them its limit has room for."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from jobs import db
from jobs.core.lifecycle import HELD_DUE_AT
from jobs.core.limit import Limit, Starts
from jobs.db import sql
from jobs.limits import statements
from jobs.models import Queue, Worker
from jobs.store import get_store
from jobs.store.statements import Call, Rows

BATCH = 1000
"""The most jobs of one key that are freed, or held, at a time."""


class Waiting(NamedTuple):
    """A due job. Those of one key sort in the order in which they should start."""

    key: str
    due: float | str
    """Its due time, in a form that sorts."""
    id: int
    queue: str
    held: bool


Lines = defaultdict[str, list[Waiting]]
"""By key, each in order."""


class Use(NamedTuple):
    """How much of a key's limit was taken at the time ``at``."""

    running: int
    starts: Starts
    at: datetime

    def room(self, limit: Limit) -> int:
        return min(limit.room(self.running, self.starts, self.at.timestamp()), BATCH)


class Served(NamedTuple):
    """The queues whose jobs can start. A job in any other keeps none of its key waiting."""

    queues: frozenset[str] | None = None
    """``None`` for all."""
    paused: frozenset[str] = frozenset()

    @classmethod
    def read(cls, own_queues: Sequence[str] | None) -> "Served":
        """``own_queues`` are the caller's: empty for all, and ``None`` if it runs no jobs."""
        paused = Queue.objects.filter(paused_at__isnull=False).values_list("name", flat=True)
        lists = [] if own_queues is None else [list(own_queues)]
        if all(lists):
            live = Worker.objects.filter(expires_at__gt=db.now(), concurrency__gt=0)
            lists += live.values_list("queues", flat=True)
        return cls(frozenset().union(*lists) if all(lists) else None, frozenset(paused))


def use_query(keys: Collection[str]) -> Call:
    return statements.READ_USE.each([{"key": key} for key in keys])


def uses_of(rows: Rows) -> dict[str, Use]:
    aware = sql.time_zone_setter()
    return {
        key: Use(count, json.loads(starts or "[]"), aware(at)) for key, count, starts, at in rows
    }


def line_query(lengths: Mapping[str, int], served: Served, *, beyond: int = 0) -> Call:
    """For each key's first jobs: that many at least, and ``beyond`` more that are not held."""
    keys = [{"key": key, "free": n + beyond, "held": n} for key, n in lengths.items()]
    queues = None if served.queues is None else list(served.queues)
    return statements.READ_LINES.each(keys, paused=list(served.paused), queues=queues)


def lines_of(rows: Rows) -> Lines:
    lines = defaultdict(list)
    for job in sorted(map(Waiting._make, rows)):
        lines[job.key].append(job)
    return lines


def read_lines(lengths: Mapping[str, int], served: Served, *, beyond: int = 0) -> Lines:
    return lines_of(*get_store().run(line_query(lengths, served, beyond=beyond)))


def move_statement(*, hold: Iterable[Waiting] = (), free: Iterable[Waiting] = ()) -> Call:
    jobs = [{"id": job.id, "key": job.key, "hold": True} for job in hold]
    jobs += [{"id": job.id, "key": job.key, "hold": False} for job in free]
    return statements.MOVE_JOBS.each(jobs, held_due_at=HELD_DUE_AT)


def list_held_keys(after: str, limit: int) -> list[str]:
    """The next keys that have held jobs, in order."""
    (rows,) = get_store().run(statements.LIST_HELD_KEYS.once(after=after, limit=limit))
    return [key for (key,) in rows]
