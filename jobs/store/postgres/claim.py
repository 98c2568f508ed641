"""Starting attempts."""

from collections.abc import Collection
from datetime import datetime

from jobs.conf import config
from jobs.store.claim import Claim, ClaimRequest, ClaimResult
from jobs.store.postgres.session import Query, fetch
from jobs.store.statements import CLOCK, NOW, Rows

# Every attempt starts here. It follows a "chosen" that has the ids of locked jobs.
_START = f"""job AS (
    UPDATE backwave_job
    SET state = 'running', attempts = attempts + 1, retrying = false, release = %(release)s::text,
        lease_expires_at = {CLOCK} + make_interval(secs => %(lease)s)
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

START_JOBS = f"WITH chosen AS (SELECT unnest(%(ids)s::bigint[]) AS id), {_START} SELECT"

_DUE_JOBS = f"""
    SELECT id, attempts + 1 AS attempt, wire_name, queue, max_attempts, budget, isolated,
        run_alone, grace_until, payload, tick,
        wire_name = ANY (%(limited_types)s::text[]) AS limited
    FROM backwave_job job, LATERAL (
        SELECT isolate IS TRUE OR run_alone OR wire_name = ANY (%(isolated_types)s::text[])
    ) kind(isolated)
    WHERE state = 'scheduled' AND engine = 'backwave' AND due_at <= {NOW}
        AND NOT (isolated AND %(isolated_limit)s = 0 OR run_alone AND %(skip_alone)s)"""
_LOCK_FIRST = "ORDER BY due_at, id LIMIT %(limit)s FOR NO KEY UPDATE OF job SKIP LOCKED"
_PAUSED = "(SELECT name FROM backwave_queue WHERE paused_at IS NOT NULL)"

# Takes the "locked" jobs up to the first that does not fit: an isolated job past "isolated_limit",
# or a job that must run alone. Jobs past that cut come back with no payload. A job of
# "limited_types" is taken but not started: its limit decides about it.
_TAKE = f"""ranked AS MATERIALIZED (
    SELECT *, row_number() OVER earlier AS position,
        count(*) FILTER (WHERE isolated) OVER earlier <= %(isolated_limit)s
            AND NOT bool_or(run_alone) OVER earlier AS fits
    FROM locked WINDOW earlier AS (ROWS UNBOUNDED PRECEDING)
), chosen AS (
    SELECT id FROM ranked WHERE (fits OR position = 1 AND %(idle)s) AND NOT limited
), {_START}
SELECT position, fits, id, attempt, wire_name, queue, max_attempts, budget, isolated, run_alone,
    (grace_until <= {NOW}) IS TRUE,
    CASE WHEN fits OR position = 1 AND %(idle)s THEN payload END, tick
FROM ranked
"""

# For every queue, in the order of due time. It skips the jobs of paused queues one by one.
CLAIM_OLDEST_JOBS = f"""
WITH locked AS (
    {_DUE_JOBS} AND attempts >= 0 AND queue NOT IN {_PAUSED} {_LOCK_FIRST}
), {_TAKE}"""

# For "queues", in their order. The outer limit ends the loop over them, so a later queue's rows
# are not even locked.
CLAIM_JOBS_BY_QUEUE = f"""
WITH locked AS (
    SELECT head.*
    FROM unnest(%(queues)s::text[]) AS name,
        LATERAL ({_DUE_JOBS} AND queue = name {_LOCK_FIRST}) head
    WHERE name NOT IN {_PAUSED} LIMIT %(limit)s
), {_TAKE}"""

# Skips through the index from one queue's name to the next. The longest wait comes first.
LIST_DUE_QUEUES = f"""
WITH RECURSIVE found(name) AS (
    SELECT (
        SELECT queue FROM backwave_job WHERE state = 'scheduled' AND engine = 'backwave'
        ORDER BY queue, due_at LIMIT 1)
    UNION ALL
    SELECT (
        SELECT queue FROM backwave_job
        WHERE state = 'scheduled' AND engine = 'backwave' AND queue > name
        ORDER BY queue, due_at LIMIT 1)
    FROM found WHERE name IS NOT NULL
)
SELECT name FROM found, LATERAL (
    SELECT due_at, id FROM backwave_job
    WHERE state = 'scheduled' AND engine = 'backwave' AND queue = name
    ORDER BY due_at, id LIMIT 1) head
WHERE due_at <= {NOW} ORDER BY due_at, id
"""

HAS_PAUSED_BACKLOG = """
SELECT 1 FROM backwave_queue WHERE paused_at IS NOT NULL AND EXISTS (
    SELECT FROM backwave_job WHERE state = 'scheduled' AND engine = 'backwave' AND queue = name
    ORDER BY due_at, id OFFSET %(size)s) LIMIT 1
"""


def query(request: ClaimRequest) -> Query:
    """Its rows are for ``result``."""
    text = CLAIM_JOBS_BY_QUEUE if request.goes_by_queue else CLAIM_OLDEST_JOBS
    queues = list(request.queues)
    if request.goes_by_queue and not queues:
        queues = [name for (name,) in fetch(Query(LIST_DUE_QUEUES, {}))[0]]
    lists = {
        "queues": queues,
        "isolated_types": list(request.isolated_types),
        "limited_types": list(request.limited_types),
    }
    return Query(text, vars(request) | lists | {"release": config().release})


def result(request: ClaimRequest, rows: Rows) -> ClaimResult:
    """Each row is a position, whether the job fits, and the fields of its ``Claim``."""
    locked = [Claim(*row[2:]) for row in sorted(rows)]
    claims = [claim for claim in locked if claim.payload is not None]
    return ClaimResult.of(claims, request, cut_short=not all(row[1] for row in rows))


def start(ids: Collection[int], request: ClaimRequest, now: datetime) -> None:
    given = {"ids": list(ids), "release": config().release, "now": now}
    fetch(Query(START_JOBS, vars(request) | given))


def has_paused_backlog(size: int) -> bool:
    return bool(fetch(Query(HAS_PAUSED_BACKLOG, {"size": size}))[0])
