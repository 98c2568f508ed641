"""Starting the limited jobs that have room, holding those that have none, and freeing the next."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from jobs.core.limit import Limit, name_in
from jobs.errors import UndecryptableData
from jobs.limits import lines, statements
from jobs.limits.lines import Lines, Served, Use, Waiting
from jobs.store import get_store
from jobs.store.claim import Claim, ClaimRequest
from jobs.store.secret import protector
from jobs.store.statements import Row

# How much of a line is read before its room is known. Most keys have no more room than that.
FIRST_READ = 10


@dataclass(slots=True)
class Admission:
    started: dict[int, str] = field(default_factory=dict)
    """The key of each candidate that has begun its attempt, by job id."""
    freed: list[Waiting] = field(default_factory=list)
    next_room_in: dict[str, float] = field(default_factory=dict)
    """For each key whose rate is used up: the seconds until it allows another start."""
    lacks_secret: bool = False
    """The candidates started under no key of their own, so their handlers must not be called."""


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
    result, store = Admission(), get_store()
    with store.transaction():
        protect = protector()
        try:
            stored_keys = {key: protect(key) for key in limits}
        except UndecryptableData:
            stored_keys, result.lacks_secret = {key: f"{name_in(key)}:" for key in limits}, True
        limits = {stored_keys[key]: limit for key, limit in limits.items()}
        candidates = [(claim, stored_keys[key]) for claim, key in candidates]
        used, ours, stored = _lock_and_read(limits, candidates, served)
        our_ids, behind = {job.id for line in ours.values() for job in line}, []
        for key, limit in limits.items():
            room = used[key].room(limit)
            # A candidate may have been enqueued with no key, or with another.
            line = sorted([*ours[key], *(job for job in stored[key] if job.id not in our_ids)])
            result.started |= {job.id: key for job in line[:room] if job.id in our_ids}
            result.freed += [job for job in line[:room] if job.held]
            if room < lines.BATCH:
                behind += [job for job in line[room:] if not job.held]
        now = max(use.at for use in used.values())
        starts, result.next_room_in = _new_starts(limits, used, result.started, now)
        # Freeing a job also stores its key.
        in_line = {(job.key, job.id) for line in stored.values() for job in line}
        rekeyed = [
            job
            for line in ours.values()
            for job in line
            if job.id in result.started and (job.key, job.id) not in in_line
        ]
        store.run(
            lines.move_statement(hold=behind, free=[*result.freed, *rekeyed]),
            statements.SAVE_STARTS.each(starts),
        )
        if result.started:
            store.start(result.started, request, now)
    return result


def _lock_and_read(
    limits: Mapping[str, Limit], candidates: Sequence[tuple[Claim, str]], served: Served
) -> tuple[dict[str, Use], Lines, Lines]:
    """Each key's use, its candidates that are still due, and the start of its line."""
    keys = [{"key": key, "description": limit.description} for key, limit in limits.items()]
    jobs = [{"id": each.job_id, "attempt": each.attempt, "key": key} for each, key in candidates]
    lengths = {key: min(limit.room(), FIRST_READ) for key, limit in limits.items()}
    _, use_rows, our_rows, line_rows = get_store().run(
        statements.LOCK_KEYS.each(keys),
        # From here on, every statement sees all that the keys' earlier owners did.
        lines.use_query(limits),
        statements.LOCK_CANDIDATES.each(jobs),
        lines.line_query(lengths, served, beyond=lines.BATCH),
    )
    used, stored = lines.uses_of(use_rows), lines.lines_of(line_rows)
    if longer := {
        key: room
        for key, limit in limits.items()
        if (room := used[key].room(limit)) > FIRST_READ
        and sum(job.held for job in stored[key]) == FIRST_READ
    }:
        stored |= lines.read_lines(longer, served, beyond=lines.BATCH)
    return used, lines.lines_of(our_rows), stored


def _new_starts(
    limits: Mapping[str, Limit], used: Mapping[str, Use], started: Mapping[int, str], now: datetime
) -> tuple[list[Row], dict[str, float]]:
    """The rates' records to save, and for each rate that is used up, how long that lasts."""
    rows, next_room_in, at, counts = [], {}, now.timestamp(), Counter(started.values())
    for key, limit in limits.items():
        if not (rate := limit.parsed_rate):
            continue
        starts = used[key].starts
        if counts[key]:
            starts = rate.with_more(starts, at, counts[key])
            expiry = now + timedelta(seconds=rate.seconds)
            rows.append({"key": key, "starts": json.dumps(starts), "expires_at": expiry})
        # As of the time at which its room was judged.
        if rate.room(starts, judged_at := used[key].at.timestamp()) <= 0:
            next_room_in[key] = rate.next_room_in(starts, judged_at)
    return rows, next_room_in
