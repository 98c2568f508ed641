"""Starting attempts."""

from collections.abc import Collection, Sequence
from datetime import datetime

from jobs.conf import config
from jobs.store.claim import BATCH_DEPTH, Claim, ClaimRequest, Taken
from jobs.store.postgres.session import Query, as_json, fetch, run
from jobs.store.statements import CLOCK, NOW, Call, Rows, Statement, for_postgres
from jobs.store.turns import Lane, Pick, Range
from jobs.store.waiting import CAN_START, IS_IN_TIME, PAUSE_OF

# Every attempt starts here. It follows a "chosen" that has the ids of locked jobs.
_START = f"""job AS (
    UPDATE backwave_job
    SET state = 'running', attempts = attempts + 1, retrying = false, release = %(release)s::text,
        lease_expires_at = {CLOCK} + make_interval(secs => %(lease)s), freed_at = NULL,
        is_ahead = nullif(id IN (SELECT id FROM chosen WHERE is_ahead), false)
    WHERE id = ANY (ARRAY(SELECT id FROM chosen))
    RETURNING id, attempts, due_at
), attempt AS (
    INSERT INTO backwave_attempt (job_id, number, worker, release, due_at, started_at)
    SELECT id, attempts, %(worker)s, %(release)s::text, due_at, {NOW} FROM job
), release AS (
    INSERT INTO backwave_release (name, started_at)
    SELECT %(release)s::text, {NOW}
    WHERE %(release)s::text IS NOT NULL AND EXISTS (SELECT FROM job) ON CONFLICT DO NOTHING
)"""

START_JOBS = f"""
WITH chosen AS (SELECT unnest(%(ids)s::bigint[]) AS id, false AS is_ahead), {_START} SELECT"""

_ISOLATED = "(isolate IS TRUE OR run_alone OR wire_name = ANY (%(isolated_types)s::text[]))"
_MAY_TAKE = f"""{CAN_START} AND {for_postgres(IS_IN_TIME)}
    AND NOT ({_ISOLATED} AND %(isolated_limit)s = 0 OR run_alone AND %(skip_alone)s)"""


def _first_jobs(by_queue: bool, condition: str, limit: str) -> str:
    """The order and the comparisons leave the planner only the index of lanes."""
    # With a plain equality it would drop the queue from the order, and could take either index.
    queue = "AND queue = ANY (ARRAY[given.queue])" if by_queue else ""
    return f"""FROM backwave_job job WHERE {_MAY_TAKE} {queue} AND {condition}
        ORDER BY {"queue, " * by_queue}lane, due_at, id LIMIT {limit}"""


_AFTER_PLACE = "(lane, due_at, id) > (given.lane, given.due, given.id)"
_GIVEN = "queue text, lane text, due timestamptz, id bigint"


def _read_heads(by_queue: bool) -> str:
    """It skips through each range from one lane to the next, and stops when it has enough."""
    head = f"SELECT lane, {PAUSE_OF} IS NOT NULL"
    return f"""
SELECT given.queue, head.* FROM json_to_recordset(%(ranges)s::json) AS given({_GIVEN}, "end" text),
LATERAL (
    WITH RECURSIVE head(name, is_paused) AS (
        ({head} {_first_jobs(by_queue, f"{_AFTER_PLACE} AND lane < given.end", "1")})
        UNION ALL
        SELECT next.* FROM head, LATERAL (
            {head} {_first_jobs(by_queue, "lane > head.name AND lane < given.end", "1")}) next
    ) SELECT * FROM head) head
LIMIT %(most)s"""


def _take(by_queue: bool) -> str:
    """It locks the picked jobs, and takes them in turn up to the first that does not fit.

    That is an isolated job past "isolated_limit", one that must run alone, or one past "limit"
    that cannot be claimed ahead. A job of "limited_types" is taken but not started: its limit
    decides about it. The outer limit ends the loop over the picks, so later ones are not locked.
    """
    in_lane = f"{_AFTER_PLACE} AND lane <= given.lane AND {PAUSE_OF} IS NULL"
    return f"""
WITH locked AS MATERIALIZED (
    SELECT head.*, given.turn + head.number AS turn, given.place
    FROM ROWS FROM (json_to_recordset(%(picks)s::json) AS ({_GIVEN}, jobs int, turn bigint))
        WITH ORDINALITY AS given(queue, lane, due, id, jobs, turn, place), LATERAL (
        SELECT *, row_number() OVER () AS number FROM (
            SELECT id, attempts, wire_name, queue, max_attempts, budget, {_ISOLATED} AS isolated,
                run_alone, grace_until, payload, tick, lane, timeout, is_debounced, returns,
                batch_id, due_at, deadline, wire_name = ANY (%(limited_types)s::text[]) AS limited
            {_first_jobs(by_queue, in_lane, "given.jobs")} FOR NO KEY UPDATE SKIP LOCKED) jobs
    ) head LIMIT %(total)s
), ranked AS (
    SELECT *, row_number() OVER earlier AS position,
        count(*) FILTER (WHERE isolated) OVER earlier AS isolated_so_far,
        bool_or(run_alone) OVER earlier AS alone_so_far
    FROM locked WINDOW earlier AS (ORDER BY turn, place ROWS UNBOUNDED PRECEDING)
), judged AS MATERIALIZED (
    SELECT *, position > %(limit)s AS is_ahead, bool_and(CASE WHEN position > %(limit)s
        THEN attempts = 0 AND isolated_so_far = 0 AND NOT limited AND deadline IS NULL
            AND is_debounced IS NULL AND wire_name = ANY (%(short_types)s::text[])
        ELSE isolated_so_far <= %(isolated_limit)s AND NOT alone_so_far END
    ) OVER (ROWS UNBOUNDED PRECEDING) AS fits FROM ranked
), chosen AS (
    SELECT id, is_ahead FROM judged WHERE (fits OR position = 1 AND %(idle)s) AND NOT limited
), {_START}
SELECT fits, CASE WHEN fits OR position = 1 AND %(idle)s THEN due_at::text END,
    id, attempts + 1, wire_name, queue, max_attempts, budget, isolated, run_alone,
    (grace_until <= {NOW}) IS TRUE, CASE WHEN fits OR position = 1 THEN payload END,
    tick, lane, timeout, is_debounced, coalesce(returns, 0), batch_id, {BATCH_DEPTH}, is_ahead
FROM judged"""


READ_HEADS = {by_queue: _read_heads(by_queue) for by_queue in (False, True)}
TAKE_JOBS = {by_queue: _take(by_queue) for by_queue in (False, True)}


def read_heads(
    before: Sequence[Call], request: ClaimRequest, ranges: Sequence[Range], most: int
) -> tuple[list[Rows], list[tuple[Lane, bool]]]:
    given = {"ranges": as_json([each._asdict() for each in ranges]), "most": most}
    statement = Statement(READ_HEADS[bool(request.queues)], "")
    *found, rows = run(*before, statement.once(**_parameters(request), **given))
    return found, [(Lane(queue, name), is_paused) for queue, name, is_paused in rows]


def query(request: ClaimRequest, picks: Sequence[Pick]) -> Query:
    """Its rows are for ``taken``."""
    given = {"picks": as_json([pick._asdict() for pick in picks]), "total": request.total}
    return Query(TAKE_JOBS[bool(request.queues)], _parameters(request) | given)


def taken(request: ClaimRequest, rows: Rows) -> Taken:
    """Each row has whether the job fits, its due time if it was taken, and its ``Claim``."""
    cut_short = not all(row[0] for row in rows[: request.limit])
    started = [row for row in rows if row[1]]
    is_full = len(started) < len(rows) or len(rows) == request.total
    claims = [Claim(*row[2:]) for row in started]
    return Taken(claims, [row[1] for row in started], cut_short, is_full)


def start(ids: Collection[int], request: ClaimRequest, now: datetime) -> None:
    fetch(Query(START_JOBS, _parameters(request) | {"ids": list(ids), "now": now}))


def _parameters(request: ClaimRequest) -> dict[str, object]:
    lists = ("isolated_types", "limited_types", "short_types")
    given = vars(request) | {name: list(getattr(request, name)) for name in lists}
    return given | {"release": config().release}
