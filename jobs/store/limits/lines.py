"""A key's line: its due jobs in order, and how many of them its limit has room for."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from jobs import db
from jobs.db import sql
from jobs.lifecycle import HELD_DUE_AT
from jobs.limits import Limit, Starts
from jobs.models import Queue, Worker
from jobs.store.limits import postgres, sqlite
from jobs.store.postgres_session import fetch_postgres, for_each
from jobs.store.sql import Rows, Statement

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


class Use(NamedTuple):
    running: int
    starts: Starts

    def room(self, limit: Limit, now: datetime) -> int:
        return min(limit.room(self.running, self.starts, now.timestamp()), BATCH)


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


def read_use(keys: Collection[str]) -> dict[str, Use]:
    rows = for_each(postgres.READ_USE, sqlite.READ_USE, keys=[{"key": key} for key in keys])
    return {key: Use(running, json.loads(starts or "[]")) for key, running, starts in rows}


def read_lines(
    rooms: Mapping[str, int], served: Served, *, beyond: int = 0
) -> defaultdict[str, list[Waiting]]:
    """Each key's first jobs, enough to fill its room, and ``beyond`` more that are not held."""
    listed = list if db.is_postgres() else lambda names: json.dumps([*names])
    lists = {
        "paused": listed(served.paused),
        "queues": None if served.queues is None else listed(served.queues),
    }
    keys = [{"key": key, "free": room + beyond, "held": room} for key, room in rooms.items()]
    return by_key(for_each(postgres.READ_LINES, sqlite.READ_LINES, keys=keys, shared=lists))


def by_key(rows: Rows) -> defaultdict[str, list[Waiting]]:
    lines = defaultdict(list)
    for job in sorted(map(Waiting._make, rows)):
        lines[job.key].append(job)
    return lines


def move(*, hold: Iterable[Waiting] = (), free: Iterable[Waiting] = ()) -> None:
    jobs = [{"id": job.id, "key": job.key, "hold": True} for job in hold]
    jobs += [{"id": job.id, "key": job.key, "hold": False} for job in free]
    for_each(postgres.MOVE_JOBS, sqlite.MOVE_JOBS, jobs=jobs, shared={"held_due_at": HELD_DUE_AT})


def list_held_keys(after: str, limit: int) -> dict[str, int]:
    """The next keys that have held jobs, in order, each with the id of its first."""
    parameters = {"after": after, "limit": limit}
    if db.is_postgres():
        return dict(fetch_postgres(Statement(postgres.LIST_HELD_KEYS, parameters))[0])
    return dict(sql.fetch(sqlite.LIST_HELD_KEYS, parameters))
