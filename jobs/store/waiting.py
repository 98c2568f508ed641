"""What each scheduled job waits for: moving jobs out of the claim's way, and back into it.

Only a job that waits for a worker is in the claim's indexes. The claim still tests the due time,
the pauses and the deadline, so a job that has yet to be moved aside costs only time.
"""

from collections.abc import Iterable
from typing import NamedTuple

from jobs.core.states import Wait
from jobs.store import get_store
from jobs.store.statements import NOW, Call, Rows, Statement

BATCH = 1000
# Of the jobs that wait for an earlier one, each look takes this many.
EARLIER_PAGE = 200

CAN_START = "state = 'scheduled' AND engine = 'backwave' AND waits_for = 'worker'"

_QUEUES = "SELECT name FROM backwave_queue WHERE paused_at IS NOT NULL"
PAUSE_OF = f"""CASE WHEN queue IN ({_QUEUES}) THEN 'queue:' || queue
    WHEN wire_name IN (SELECT value FROM backwave_pause WHERE field = 'wire_name')
        THEN 'wire_name:' || wire_name
    WHEN fair_key IN (SELECT value FROM backwave_pause WHERE field = 'fair_key')
        THEN 'fair_key:' || fair_key END"""
"""The name of a pause that holds the job, or NULL."""
IS_IN_TIME = "due_at <= %(now)s AND (deadline IS NULL OR deadline > %(now)s)"

_HAS_EARLIER = """is_debounced IS NOT NULL AND (
    SELECT id FROM backwave_job earlier INDEXED BY backwave_job_debounced
    WHERE unique_key = job.unique_key AND is_debounced IS NOT NULL AND finished_at IS NULL
    ORDER BY unique_key, id LIMIT 1) < job.id"""
_BY_WAIT = """backwave_job job INDEXED BY backwave_job_oldest_due
    WHERE state = 'scheduled' AND engine = 'backwave'"""
_PAUSED = """backwave_job INDEXED BY backwave_job_paused
    WHERE state = 'scheduled' AND waits_for = 'pause'"""

_LIST_DUE = Statement.shared(f"""
SELECT id, waits_for, CASE WHEN {_HAS_EARLIER} THEN 'earlier_job' ELSE 'worker' END
FROM {_BY_WAIT} AND waits_for = 'time' AND due_at <= %(now)s ORDER BY due_at, id LIMIT {BATCH}
""")

# It skips through the index from one pause to the next, until it finds one that has ended.
_LIST_RESUMED = Statement.shared(f"""
WITH RECURSIVE found(name) AS (
    SELECT (SELECT paused_by FROM {_PAUSED} ORDER BY paused_by LIMIT 1)
    UNION ALL
    SELECT (SELECT paused_by FROM {_PAUSED} AND paused_by > name ORDER BY paused_by LIMIT 1)
    FROM found WHERE name IS NOT NULL
)
SELECT id, waits_for, 'worker'
FROM {_PAUSED} AND paused_by = (
    SELECT name FROM found WHERE name NOT IN (
        SELECT 'queue:' || name FROM ({_QUEUES}) AS queues
        UNION ALL SELECT field || ':' || value FROM backwave_pause)
    LIMIT 1)
ORDER BY due_at, id LIMIT {BATCH}
""")

_LIST_BEHIND = Statement.shared(f"""
SELECT id, waits_for, CASE WHEN {_HAS_EARLIER} THEN waits_for ELSE 'worker' END, due_at || ''
FROM {_BY_WAIT} AND waits_for = 'earlier_job' AND (due_at, id) > (%(due)s, %(id)s)
ORDER BY due_at, id LIMIT {EARLIER_PAGE}
""")

_CHANGES = f"""waits_for = {{new}}, paused_by = CASE WHEN {{new}} = 'pause' THEN {PAUSE_OF} END,
    limit_key = coalesce({{key}}, limit_key),
    freed_at = CASE WHEN waits_for IN ('limit', 'earlier_job') THEN {{now}} ELSE freed_at END"""
_STILL = (
    "waits_for = {old} AND due_at <= {now} AND ({new} <> 'pause' OR " + PAUSE_OF + " IS NOT NULL)"
)
_PG = {"old": "given.old", "new": "given.new", "key": "given.key", "now": NOW}
_SQLITE = {name: f"%({name})s" for name in _PG}

# With "state || ''", a planner that takes the scheduled jobs for few does not read them all.
_MOVE = Statement(
    postgres=f"""
UPDATE backwave_job job SET {_CHANGES.format(**_PG)}
FROM json_to_recordset(%(items)s::json) AS given(id bigint, old text, new text, key text), LATERAL (
    SELECT id FROM backwave_job
    WHERE id = given.id AND state || '' = 'scheduled' AND {_STILL.format(**_PG)}
    FOR NO KEY UPDATE SKIP LOCKED) found
WHERE job.id = ANY (ARRAY[found.id]) RETURNING job.id
""",
    sqlite=f"""
UPDATE backwave_job SET {_CHANGES.format(**_SQLITE)}
WHERE id = %(id)s AND state = 'scheduled' AND {_STILL.format(**_SQLITE)} RETURNING id
""",
)


class Place(NamedTuple):
    """A job's due time, as the database writes it, and its id."""

    due: str = "-infinity"
    id: int = 0


class Move(NamedTuple):
    id: int
    old: str
    new: str
    key: str | None = None
    """A limit key to store with it."""


def move(moves: Iterable[Move]) -> Call:
    """Its rows are the jobs that moved. One that is locked, or has changed, is left as it is."""
    return _MOVE.each([each._asdict() for each in moves])


def move_now(moves: list[Move]) -> int:
    """Returns how many moved."""
    if not moves:
        return 0
    with get_store().transaction():
        return len(get_store().run(move(moves))[0])


def to_pause(rows: Rows) -> list[Move]:
    """For rows of an id and what it waits for."""
    return [Move(id, old, Wait.PAUSE.value) for id, old in rows]


class Returning:
    """Finds the jobs whose time has come, whose pause has ended or whose earlier job has."""

    def __init__(self) -> None:
        self._behind = Place()

    def queries(self) -> list[Call]:
        return [_LIST_DUE.once(), _LIST_RESUMED.once(), _LIST_BEHIND.once(**self._behind._asdict())]

    def moves(self, due: Rows, resumed: Rows, behind: Rows) -> list[Move]:
        is_cut = len(behind) == EARLIER_PAGE
        self._behind = Place(behind[-1][3], behind[-1][0]) if is_cut else Place()
        return [Move(*row[:3]) for row in (*due, *resumed, *behind) if row[1] != row[2]]
