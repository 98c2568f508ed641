"""Starting the limited jobs that have room, holding those that have none, and freeing the next."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from jobs import db
from jobs.conf import config
from jobs.limits import Limit
from jobs.store.claim import Claim, ClaimRequest, start_on_sqlite
from jobs.store.limits import lines, postgres, sqlite
from jobs.store.limits.lines import Served, Use, Waiting
from jobs.store.postgres_session import for_each, worker_transaction


@dataclass(slots=True)
class Admission:
    started: dict[int, str] = field(default_factory=dict)
    """The key of each candidate that has begun its attempt, by job id."""
    freed: list[Waiting] = field(default_factory=list)
    next_room_in: dict[str, float] = field(default_factory=dict)
    """For each key whose rate is used up: the seconds until it allows another start."""


def admit(
    limits: Mapping[str, Limit],
    candidates: Sequence[tuple[Claim, str]],
    request: ClaimRequest,
    served: Served,
) -> Admission:
    """Put the line of each key of ``limits`` in order, in one transaction.

    The first jobs of a line, as many as the key has room for, may start. Those among them that are
    ``candidates`` do, and those that were held are freed for the next claim. The rest are held.
    """
    result = Admission()
    with worker_transaction():
        keys = [{"key": key, "description": limit.description} for key, limit in limits.items()]
        for_each(postgres.LOCK_KEYS, sqlite.LOCK_KEYS, keys=keys)
        # From here on, every statement sees all that the keys' earlier owners did.
        now, used = db.now(), lines.read_use(limits)
        rooms = {key: used[key].room(limit, now) for key, limit in limits.items()}
        jobs = [
            {"id": each.job_id, "attempt": each.attempt, "key": key} for each, key in candidates
        ]
        ours = lines.by_key(for_each(postgres.LOCK_CANDIDATES, sqlite.LOCK_CANDIDATES, jobs=jobs))
        our_ids = {job.id for line in ours.values() for job in line}
        stored, behind = lines.read_lines(rooms, served, beyond=lines.BATCH), []
        for key, room in rooms.items():
            # A candidate may have been enqueued with no key, or with another.
            line = sorted([*ours[key], *(job for job in stored[key] if job.id not in our_ids)])
            result.started |= {job.id: key for job in line[:room] if job.id in our_ids}
            result.freed += [job for job in line[:room] if job.held]
            if room < lines.BATCH:
                behind += [job for job in line[room:] if not job.held]
        _start(result.started, request, now)
        lines.move(hold=behind, free=result.freed)
        result.next_room_in = _count_starts(limits, used, Counter(result.started.values()), now)
    return result


def _start(keys: Mapping[int, str], request: ClaimRequest, now: datetime) -> None:
    jobs = [{"id": id, "key": key} for id, key in keys.items()]
    shared = {"worker": request.worker, "lease": request.lease, "release": config().release}
    for_each(postgres.START_JOBS, sqlite.SET_KEY, jobs=jobs, shared=shared | {"now": now})
    if not db.is_postgres():
        start_on_sqlite(list(keys), request, now)


def _count_starts(
    limits: Mapping[str, Limit], used: Mapping[str, Use], started: Counter[str], now: datetime
) -> dict[str, float]:
    rows, next_room_in, at = [], {}, now.timestamp()
    for key, limit in limits.items():
        if not (rate := limit.parsed_rate):
            continue
        starts = used[key].starts
        if started[key]:
            starts = rate.with_more(starts, at, started[key])
            expiry = now + timedelta(seconds=rate.seconds)
            rows.append({"key": key, "starts": json.dumps(starts), "expires_at": expiry})
        if rate.room(starts, at) <= 0:
            next_room_in[key] = rate.next_room_in(starts, at)
    for_each(postgres.SAVE_STARTS, sqlite.SAVE_STARTS, keys=rows)
    return next_room_in
