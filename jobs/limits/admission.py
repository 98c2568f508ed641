"""Starting the limited jobs that have room, holding those that have none, and freeing the next."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from jobs.core.limit import Limit, name_in
from jobs.core.order import LEVEL_LENGTH
from jobs.errors import UndecryptableData
from jobs.limits import lines, statements
from jobs.limits.lines import Lines, Use, Waiting
from jobs.store import get_store, waiting
from jobs.store.claim import Claim, ClaimRequest
from jobs.store.secret import protector
from jobs.store.statements import Row
from jobs.store.waiting import BATCH

# How much of a line is read before its room is known. Most keys have no more room than that.
FIRST_READ = 10


@dataclass(slots=True)
class Admission:
    started: dict[int, str] = field(default_factory=dict)
    """The key of each candidate that has begun its attempt, by job id."""
    freed: list[Waiting] = field(default_factory=list)
    next_room_in: dict[str, float] = field(default_factory=dict)
    """For each key whose rate is used up: the seconds until it allows another start."""
    unsettled: set[str] = field(default_factory=set)
    """The keys whose next jobs were hidden behind paused ones."""
    lacks_secret: bool = False
    """The candidates started under no key of their own, so their handlers must not be called."""


def admit(
    limits: Mapping[str, Limit], candidates: Sequence[tuple[Claim, str]], request: ClaimRequest
) -> Admission:
    """Put the lines of each key of ``limits`` in order, in one transaction.

    A candidate starts if its key has room, and it is among that many first jobs of its line. Any
    other is held. For the room that is left, the first jobs of each line are freed.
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
        used, ours, stored = _lock_and_read(limits, candidates)
        started, refused, moves = list[Waiting](), list[Waiting](), lines.setting_aside(stored)
        result.unsettled = {given for given, key in stored_keys.items() if _has_paused(stored[key])}
        for key, limit in limits.items():
            room = used[key].room(limit)
            # A candidate may have been enqueued with no key, or with another.
            in_order = lines.by_queue([*stored[key], *ours[key]], used[key].turn)
            first = {job.id for line in in_order for job in line[:room]}
            starting, heads = list[Waiting](), [line[:room] for line in in_order]
            for job in ours[key]:
                kept = lines.count_kept(job, heads, request.queues)
                starting += [job] if job.id in first and len(starting) + kept < room else []
            started += starting
            refused += {*ours[key]} - {*starting} if room < BATCH else ()
            in_line = {job.id for job in stored[key]}
            moves += [job.freed() for job in starting if job.id not in in_line]
            for line in in_order:
                others = [job for job in line if job not in starting]
                result.freed += [job for job in others[: room - len(starting)] if job.held]
        result.started = {job.id: job.key for job in started}
        now = max(use.at for use in used.values())
        starts, result.next_room_in = _new_starts(limits, used, started, now)
        moves += [*lines.holding(refused), *(job.freed() for job in result.freed)]
        moves = [move for move in moves if move.id not in result.started or move.key]
        store.run(waiting.move(moves), statements.SAVE_STARTS.each(starts))
        if result.started:
            store.start(result.started, request, now)
    return result


def _has_paused(line: list[Waiting]) -> bool:
    return any(job.paused for job in line)


def _lock_and_read(
    limits: Mapping[str, Limit], candidates: Sequence[tuple[Claim, str]]
) -> tuple[dict[str, Use], Lines, Lines]:
    """Each key's use, its candidates that can still start, and the start of its lines."""
    keys = [{"key": key, "description": limit.description} for key, limit in limits.items()]
    jobs = [
        # A debounce may have replaced its arguments since the claim read them.
        {"id": each.job_id, "attempt": each.attempt, "key": key}
        | {"payload": each.payload if each.is_debounced else None}
        for each, key in candidates
    ]
    lengths = {key: min(limit.room(), FIRST_READ) for key, limit in limits.items()}
    _, use_rows, our_rows, line_rows = get_store().run(
        statements.LOCK_KEYS.each(keys),
        # From here on, every statement sees all that the keys' earlier owners did.
        lines.use_query(limits),
        statements.LOCK_CANDIDATES.each(jobs),
        lines.line_query(lengths),
    )
    used, stored = lines.uses_of(use_rows), lines.lines_of(line_rows)
    if longer := {
        key: room
        for key, limit in limits.items()
        if (room := used[key].room(limit)) > FIRST_READ and len(stored[key]) >= FIRST_READ
    }:
        stored |= lines.read_lines(longer)
    return used, lines.lines_of(our_rows), stored


def _new_starts(
    limits: Mapping[str, Limit], used: Mapping[str, Use], started: Sequence[Waiting], now: datetime
) -> tuple[list[Row], dict[str, float]]:
    """The keys' records to save, and for each rate that is used up, how long that lasts."""
    rows, next_room_in, counts = [], {}, Counter(job.key for job in started)
    last_lanes = {job.key: job.lane for job in started}
    for key, limit in limits.items():
        use, rate, lane = used[key], limit.parsed_rate, last_lanes.get(key, "")
        turn = lane if lane and (use.turn or lane[LEVEL_LENGTH:]) else use.turn
        starts = use.starts
        if rate and lane:
            starts = rate.with_more(starts, now.timestamp(), counts[key])
        if (starts, turn) != (use.starts, use.turn):
            expiry = rate and now + timedelta(seconds=rate.seconds)
            rows.append(
                {"key": key, "starts": json.dumps(starts), "expires_at": expiry, "turn": turn}
            )
        # As of the time at which its room was judged.
        if rate and rate.room(starts, judged_at := use.at.timestamp()) <= 0:
            next_room_in[key] = rate.next_room_in(starts, judged_at)
    return rows, next_room_in
