"""Starting attempts."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import Any

from jobs import db
from jobs.conf import config
from jobs.store.claim import BATCH_DEPTH, Claim, ClaimRequest, Taken
from jobs.store.sqlite.session import Cursor, run
from jobs.store.statements import Call, Rows
from jobs.store.turns import Lane, Pick, Range
from jobs.store.waiting import CAN_START, IS_IN_TIME, PAUSE_OF

_ISOLATED = """(isolate IS TRUE OR run_alone
    OR wire_name IN (SELECT value FROM json_each(%(isolated_types)s)))"""
_FIRST_JOBS = f"""FROM backwave_job INDEXED BY {{index}}
WHERE {CAN_START} AND {IS_IN_TIME} {{queue}} AND {{condition}}
    AND NOT ({_ISOLATED} AND %(isolated_limit)s = 0 OR run_alone AND %(skip_alone)s)
ORDER BY lane, due_at, id LIMIT {{limit}}"""


def _first_jobs(by_queue: bool, condition: str, limit: str) -> str:
    index, queue = ("queue_lane", "AND queue = %(queue)s") if by_queue else ("lane", "")
    return _FIRST_JOBS.format(
        index=f"backwave_job_{index}", queue=queue, condition=condition, limit=limit
    )


def _read_heads(by_queue: bool) -> str:
    """It skips through a range from one lane to the next."""
    first = "(lane, due_at, id) > (%(lane)s, %(due)s, %(id)s) AND lane < %(end)s"
    next = "lane > (SELECT lane FROM backwave_job WHERE id = job_id) AND lane < %(end)s"
    return f"""
WITH RECURSIVE head(job_id) AS (
    SELECT (SELECT id {_first_jobs(by_queue, first, "1")})
    UNION ALL
    SELECT (SELECT id {_first_jobs(by_queue, next, "1")}) FROM head WHERE job_id IS NOT NULL
    LIMIT %(most)s
)
SELECT lane, {PAUSE_OF} IS NOT NULL FROM head CROSS JOIN backwave_job ON id = job_id"""


def _list_jobs(by_queue: bool) -> str:
    in_lane = f"lane = %(lane)s AND (due_at, id) > (%(due)s, %(id)s) AND {PAUSE_OF} IS NULL"
    return f"""
SELECT due_at || '', attempts = 0 AND deadline IS NULL AND is_debounced IS NULL,
    id, attempts + 1, wire_name, queue, max_attempts, budget, {_ISOLATED}, run_alone,
    coalesce(grace_until <= %(now)s, 0), payload, tick, lane, timeout, is_debounced,
    coalesce(returns, 0), batch_id, {BATCH_DEPTH}
{_first_jobs(by_queue, in_lane, "%(jobs)s")}"""


READ_HEADS = {by_queue: _read_heads(by_queue) for by_queue in (False, True)}
LIST_JOBS = {by_queue: _list_jobs(by_queue) for by_queue in (False, True)}

START_JOBS = """
UPDATE backwave_job
SET state = 'running', attempts = attempts + 1, retrying = 0, release = %(release)s,
    lease_expires_at = %(lease_expires_at)s, freed_at = NULL,
    is_ahead = nullif(id IN (SELECT value FROM json_each(%(ahead)s)), 0)
WHERE id IN (SELECT value FROM json_each(%(ids)s))
"""

START_ATTEMPTS = """
INSERT INTO backwave_attempt (job_id, number, worker, release, due_at, started_at)
SELECT id, attempts, %(worker)s, release, due_at, %(now)s FROM backwave_job
WHERE id IN (SELECT value FROM json_each(%(ids)s))
"""

INSERT_RELEASE = """
INSERT INTO backwave_release (name, started_at) VALUES (%(release)s, %(now)s) ON CONFLICT DO NOTHING
"""


def read_heads(
    before: Sequence[Call], request: ClaimRequest, ranges: Sequence[Range], most: int
) -> tuple[list[Rows], list[tuple[Lane, bool]]]:
    """It only reads, so an idle worker never takes the write lock."""
    cursor, given, heads = Cursor(), _parameters(request), list[tuple[Lane, bool]]()
    for each in ranges:
        if left := most - len(heads):
            statement = READ_HEADS[bool(request.queues)]
            rows = cursor.fetch(statement, **given, **each._asdict(), most=left)
            heads += [(Lane(each.queue, name), is_paused) for name, is_paused in rows]
    return run(*before), heads


def take(request: ClaimRequest, picks: Sequence[Pick]) -> Taken:
    """Take the picked jobs in turn, up to the first that does not fit."""
    cursor, given, found = Cursor(), _parameters(request), list[tuple[int, int, Any]]()
    for place, pick in enumerate(picks):
        if jobs := min(pick.jobs, request.total - len(found)):
            statement = LIST_JOBS[bool(request.queues)]
            rows = cursor.fetch(statement, **given, **pick._replace(jobs=jobs)._asdict())
            found += [(turn, place, row) for turn, row in enumerate(rows, pick.turn)]
    claims, dues, isolated, cut_short = [], [], 0, False
    for position, (*_, (due, is_plain, *fields)) in enumerate(sorted(found)):
        claim = Claim(*fields)._replace(is_ahead=position >= request.limit)
        isolated += claim.isolated
        if claim.is_ahead:
            name = claim.wire_name
            is_short = name in request.short_types and name not in request.limited_types
            fits = is_plain and is_short and not isolated
        else:
            fits = not claim.alone and isolated <= request.isolated_limit
            cut_short = not fits
        if fits or (request.idle and not position):
            claims.append(claim)
            dues.append(due)
        if not fits:
            break
    ours = [claim for claim in claims if claim.wire_name not in request.limited_types]
    ahead = [claim.job_id for claim in ours if claim.is_ahead]
    start([claim.job_id for claim in ours], request, db.now(), ahead)
    return Taken(claims, dues, cut_short, len(claims) < len(found) or len(found) == request.total)


def start(
    ids: Collection[int], request: ClaimRequest, now: datetime, ahead: Sequence[int] = ()
) -> None:
    """Every attempt starts here."""
    if not ids:
        return
    cursor, listed, release = Cursor(), list(ids), config().release
    expiry = now + timedelta(seconds=request.lease)
    cursor.fetch(START_JOBS, ids=listed, lease_expires_at=expiry, release=release, ahead=[*ahead])
    cursor.fetch(START_ATTEMPTS, ids=listed, worker=request.worker, now=now)
    if release:
        cursor.fetch(INSERT_RELEASE, release=release, now=now)


def _parameters(request: ClaimRequest) -> dict[str, object]:
    return {
        "now": db.now(),
        "skip_alone": request.skip_alone,
        "isolated_limit": request.isolated_limit,
        "isolated_types": list(request.isolated_types),
    }
