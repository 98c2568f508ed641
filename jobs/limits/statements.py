"""The limits' statements. None reads a tag.

On PostgreSQL a look-up by id says ``state || ''``, or a planner that takes the scheduled jobs for
few would read them all instead.
"""

from jobs.core.order import LEVEL_LENGTH
from jobs.store.statements import CLOCK, NOW, Statement, for_postgres
from jobs.store.waiting import BATCH, IS_IN_TIME, PAUSE_OF

# Seconds for which a free job of another queue keeps a place from later ones.
LATELY = 2

# In sorted order, so that two workers cannot deadlock.
LOCK_KEYS = Statement(
    postgres="""
INSERT INTO backwave_limitkey (key, description)
SELECT key, description FROM json_to_recordset(%(items)s::json) AS given(key text, description text)
ORDER BY key COLLATE "C"
ON CONFLICT (key) DO UPDATE SET description = excluded.description
WHERE backwave_limitkey.description <> excluded.description
""",
    sqlite="""
INSERT INTO backwave_limitkey (key, description) VALUES (%(key)s, %(description)s)
ON CONFLICT (key) DO UPDATE SET description = excluded.description
WHERE description <> excluded.description
""",
)

# The order leaves the planner only the key's index, where it might read all running jobs.
_RUNNING = """(SELECT count(*) FROM (
    SELECT 1 FROM backwave_job INDEXED BY backwave_job_limited
    WHERE limit_key = {key} AND state = 'running' AND held_since IS NULL AND finished_at IS NULL
    ORDER BY due_at, id) running)"""
_USE = f"""SELECT {{key}}, {_RUNNING}, (SELECT starts FROM backwave_limitkey WHERE key = {{key}}),
    (SELECT turn FROM backwave_limitkey WHERE key = {{key}})"""
READ_USE = Statement(
    postgres=f"""{for_postgres(_USE).format(key="given.key")}, {CLOCK}
FROM json_to_recordset(%(items)s::json) AS given(key text)""",
    sqlite=f"{_USE.format(key='%(key)s')}, %(now)s",
)

_LINE = """backwave_job INDEXED BY backwave_job_line
    WHERE state = 'scheduled' AND waits_for IN ('worker', 'limit') AND limit_key = {key}"""
_PG_LINE, _SQLITE_LINE = for_postgres(_LINE).format(key="given.key"), _LINE.format(key="%(key)s")
_WAITING = f"queue, lane, due_at, id, waits_for = 'limit' AS held, {PAUSE_OF} IS NOT NULL AS paused"
_SINCE = "coalesce(freed_at, due_at)"
_IN_ORDER = "ORDER BY queue, lane, due_at, id"

# For each queue that has jobs of the key: the first "length", and as many after the lane that had
# the last turn, at the same priority as the first.
READ_LINES = Statement(
    postgres=f"""
SELECT given.key, job.queue, job.lane, extract(epoch FROM due_at)::float8, id, held, paused,
    {_SINCE} > {NOW} - make_interval(secs => {LATELY})
FROM json_to_recordset(%(items)s::json) AS given(key text, length int), LATERAL (
    WITH RECURSIVE head(name, level) AS (
        (SELECT queue, lane FROM {_PG_LINE} {_IN_ORDER} LIMIT 1)
        UNION ALL
        SELECT next.* FROM head, LATERAL (
            SELECT queue, lane FROM {_PG_LINE} AND queue > name {_IN_ORDER} LIMIT 1) next
    ) SELECT name, (1001 + left(level, {LEVEL_LENGTH})::int)::text AS below FROM head
) head, LATERAL (
    (SELECT {_WAITING}, freed_at FROM {_PG_LINE}
        AND queue = name AND {for_postgres(IS_IN_TIME)}
    {_IN_ORDER} LIMIT length)
    UNION ALL
    (SELECT {_WAITING}, freed_at FROM {_PG_LINE}
        AND queue = name AND {for_postgres(IS_IN_TIME)}
        AND lane > (SELECT turn FROM backwave_limitkey WHERE key = given.key)
        AND lane < substr(below, 2)
    {_IN_ORDER} LIMIT length)
) job
""",
    sqlite=f"""
WITH RECURSIVE head(name) AS (
    SELECT (SELECT queue FROM {_SQLITE_LINE} ORDER BY queue LIMIT 1)
    UNION ALL
    SELECT (SELECT queue FROM {_SQLITE_LINE} AND queue > name ORDER BY queue LIMIT 1)
    FROM head WHERE name IS NOT NULL
), first(found) AS (
    SELECT id FROM head CROSS JOIN backwave_job ON id IN (
        SELECT id FROM {_SQLITE_LINE} AND queue = name AND {IS_IN_TIME}
        {_IN_ORDER} LIMIT %(length)s)
    UNION ALL
    SELECT id FROM head CROSS JOIN backwave_job ON id IN (
        SELECT id FROM {_SQLITE_LINE} AND queue = name AND {IS_IN_TIME}
            AND lane > (SELECT turn FROM backwave_limitkey WHERE key = %(key)s)
        {_IN_ORDER} LIMIT %(length)s)
)
SELECT limit_key, {_WAITING.replace("due_at", "due_at || ''")},
    julianday({_SINCE}) > julianday(%(now)s, '-{LATELY} seconds')
FROM first CROSS JOIN backwave_job ON id = found
""",
)

# The next jobs of one lane of a line, after the job "id" or with 0 from its head.
_BEHIND = f"""SELECT id, waits_for FROM (
    SELECT id, waits_for, queue, wire_name, fair_key FROM {_SQLITE_LINE}
        AND queue = %(queue)s AND lane = %(lane)s AND {{after}}
    {_IN_ORDER} LIMIT {BATCH}) AS behind WHERE {{wanted}}"""
LIST_PAUSED = Statement.shared(_BEHIND.format(after="true", wanted=f"{PAUSE_OF} IS NOT NULL"))
LIST_FREE_BEHIND = Statement.shared(
    _BEHIND.format(
        after="(due_at, id) > ((SELECT due_at FROM backwave_job WHERE id = %(id)s), %(id)s)",
        wanted="waits_for = 'worker'",
    )
)

# Those jobs that can still start this attempt, with these arguments. It locks them.
_IS_CANDIDATE = f"""waits_for = 'worker' AND {IS_IN_TIME} AND {PAUSE_OF} IS NULL
    AND attempts = {{attempt}} - 1 AND ({{payload}} IS NULL OR payload = {{payload}})"""
LOCK_CANDIDATES = Statement(
    postgres=f"""
SELECT given.key, queue, lane, extract(epoch FROM due_at)::float8, given.id, false, false, false
FROM json_to_recordset(%(items)s::json) AS given(id bigint, attempt int, key text, payload text),
LATERAL (
    SELECT due_at, queue, lane FROM backwave_job WHERE id = given.id AND state || '' = 'scheduled'
        AND {for_postgres(_IS_CANDIDATE).format(attempt="given.attempt", payload="given.payload")}
    FOR NO KEY UPDATE SKIP LOCKED) job
""",
    sqlite=f"""
SELECT %(key)s, queue, lane, due_at || '', id, false, false, false FROM backwave_job
WHERE id = %(id)s AND state = 'scheduled'
    AND {_IS_CANDIDATE.format(attempt="%(attempt)s", payload="%(payload)s")}
""",
)

SAVE_STARTS = Statement(
    postgres="""
UPDATE backwave_limitkey stored
SET starts = given.starts, expires_at = given.expires_at, turn = given.turn
FROM json_to_recordset(%(items)s::json)
    AS given(key text, starts text, expires_at timestamptz, turn text)
WHERE stored.key = ANY (ARRAY[given.key])
""",
    sqlite="""
UPDATE backwave_limitkey SET starts = %(starts)s, expires_at = %(expires_at)s, turn = %(turn)s
WHERE key = %(key)s
""",
)

# How many jobs a new one would wait behind in its lane, up to "room", and whether any is held.
_AHEAD = f"""SELECT {{place}}, count(*) + {_RUNNING}, count(*) FILTER (WHERE waits_for = 'limit')
FROM (SELECT waits_for FROM {_LINE} AND queue = {{queue}} AND lane = {{lane}}
    {_IN_ORDER} LIMIT {{room}}) AS ahead"""
_AHEAD_NAMES = ("place", "key", "queue", "lane", "room")
COUNT_AHEAD = Statement(
    postgres=f"""
SELECT found.* FROM json_to_recordset(%(items)s::json)
    AS given(place int, key text, queue text, lane text, room int),
LATERAL ({for_postgres(_AHEAD).format(**{name: f"given.{name}" for name in _AHEAD_NAMES})}) found
""",
    sqlite=_AHEAD.format(**{name: f"%({name})s" for name in _AHEAD_NAMES}),
)

# Skips through the index from one key to the next.
_NEXT_KEY = """SELECT (
        SELECT limit_key FROM backwave_job INDEXED BY backwave_job_line
        WHERE state = 'scheduled' AND waits_for IN ('worker', 'limit') AND limit_key > key
        ORDER BY limit_key, queue LIMIT 1)
    FROM found WHERE key IS NOT NULL"""
LIST_KEYS = Statement(
    postgres=f"""
WITH RECURSIVE found(key) AS (
    SELECT %(after)s::text COLLATE "C" UNION ALL {for_postgres(_NEXT_KEY)})
SELECT key FROM found WHERE key > %(after)s LIMIT %(limit)s
""",
    sqlite=f"""
WITH RECURSIVE found(key) AS (SELECT %(after)s UNION ALL {_NEXT_KEY} LIMIT %(limit)s + 1)
SELECT key FROM found WHERE key > %(after)s
""",
)
