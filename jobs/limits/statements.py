"""The limits' statements. None reads a tag.

On PostgreSQL a look-up by id says ``state || ''``, or a planner that takes the scheduled jobs for
few would read them all instead.
"""

from jobs.store.statements import CLOCK, NOW, Statement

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
READ_USE = Statement(
    postgres=f"""
SELECT given.key, (
    SELECT count(*) FROM (
        SELECT FROM backwave_job
        WHERE limit_key = given.key AND state = 'running' AND held_since IS NULL
            AND finished_at IS NULL
        ORDER BY due_at, id) running
), (SELECT starts FROM backwave_limitkey WHERE key = given.key), {CLOCK}
FROM json_to_recordset(%(items)s::json) AS given(key text)
""",
    sqlite="""
SELECT %(key)s, count(*), (SELECT starts FROM backwave_limitkey WHERE key = %(key)s), %(now)s
FROM backwave_job INDEXED BY backwave_job_limited
WHERE limit_key = %(key)s AND state = 'running' AND held_since IS NULL AND finished_at IS NULL
""",
)

# Up to "free" of a key's due jobs that are not held, and up to "held" of those that are.
# "queues" is null for every queue.
READ_LINES = Statement(
    postgres=f"""
SELECT given.key, extract(epoch FROM job.due_at)::float8, job.id, job.queue, job.held
FROM json_to_recordset(%(items)s::json) AS given(key text, free int, held int), LATERAL (
    (SELECT due_at, id, queue, false AS held FROM backwave_job
    WHERE limit_key = given.key AND state = 'scheduled' AND held_since IS NULL
        AND finished_at IS NULL AND due_at <= {NOW}
        AND queue <> ALL (%(paused)s::text[])
        AND (%(queues)s::text[] IS NULL OR queue = ANY (%(queues)s::text[]))
    ORDER BY limit_key, state, due_at, id LIMIT given.free)
    UNION ALL
    (SELECT held_since, id, queue, true FROM backwave_job
    WHERE limit_key = given.key AND state = 'scheduled' AND held_since IS NOT NULL
        AND queue <> ALL (%(paused)s::text[])
        AND (%(queues)s::text[] IS NULL OR queue = ANY (%(queues)s::text[]))
    ORDER BY held_since, id LIMIT given.held)) job
""",
    sqlite="""
SELECT * FROM (
    SELECT limit_key, due_at || '', id, queue, false
    FROM backwave_job INDEXED BY backwave_job_limited
    WHERE limit_key = %(key)s AND state = 'scheduled' AND held_since IS NULL
        AND finished_at IS NULL AND due_at <= %(now)s
        AND queue NOT IN (SELECT value FROM json_each(%(paused)s))
        AND (%(queues)s IS NULL OR queue IN (SELECT value FROM json_each(%(queues)s)))
    ORDER BY due_at, id LIMIT %(free)s)
UNION ALL
SELECT * FROM (
    SELECT limit_key, held_since || '', id, queue, true
    FROM backwave_job INDEXED BY backwave_job_held
    WHERE limit_key = %(key)s AND state = 'scheduled' AND held_since IS NOT NULL
        AND queue NOT IN (SELECT value FROM json_each(%(paused)s))
        AND (%(queues)s IS NULL OR queue IN (SELECT value FROM json_each(%(queues)s)))
    ORDER BY held_since, id LIMIT %(held)s)
""",
)

# Those jobs that are still due for this attempt. It locks them.
LOCK_CANDIDATES = Statement(
    postgres=f"""
SELECT given.key, extract(epoch FROM job.due_at)::float8, given.id, job.queue, false
FROM json_to_recordset(%(items)s::json) AS given(id bigint, attempt int, key text), LATERAL (
    SELECT due_at, queue FROM backwave_job
    WHERE id = given.id AND state || '' = 'scheduled' AND attempts = given.attempt - 1
        AND due_at <= {NOW}
    FOR NO KEY UPDATE SKIP LOCKED) job
""",
    sqlite="""
SELECT %(key)s, due_at || '', id, queue, false FROM backwave_job
WHERE id = %(id)s AND state = 'scheduled' AND attempts = %(attempt)s - 1 AND due_at <= %(now)s
""",
)

# Holds or frees each job, unless it is locked or no longer waits.
MOVE_JOBS = Statement(
    postgres=f"""
UPDATE backwave_job job SET limit_key = given.key,
    held_since = CASE WHEN given.hold THEN found.since END,
    due_at = CASE WHEN given.hold THEN %(held_due_at)s::timestamptz ELSE found.since END
FROM json_to_recordset(%(items)s::json) AS given(id bigint, key text, hold bool), LATERAL (
    SELECT id, coalesce(held_since, due_at) AS since FROM backwave_job
    WHERE id = given.id AND state || '' = 'scheduled'
        AND coalesce(held_since, due_at) <= {NOW}
    FOR NO KEY UPDATE SKIP LOCKED) found
WHERE job.id = ANY (ARRAY[found.id])
""",
    sqlite="""
UPDATE backwave_job SET limit_key = %(key)s,
    held_since = iif(%(hold)s, coalesce(held_since, due_at), NULL),
    due_at = iif(%(hold)s, %(held_due_at)s, coalesce(held_since, due_at))
WHERE id = %(id)s AND state = 'scheduled' AND coalesce(held_since, due_at) <= %(now)s
""",
)

SAVE_STARTS = Statement(
    postgres="""
UPDATE backwave_limitkey stored SET starts = given.starts, expires_at = given.expires_at
FROM json_to_recordset(%(items)s::json) AS given(key text, starts text, expires_at timestamptz)
WHERE stored.key = ANY (ARRAY[given.key])
""",
    sqlite="""
UPDATE backwave_limitkey SET starts = %(starts)s, expires_at = %(expires_at)s WHERE key = %(key)s
""",
)

# For each key: how many jobs a new one would wait behind, up to "room", and whether any is held.
COUNT_AHEAD = Statement(
    postgres=f"""
SELECT given.key, (
    SELECT count(*) FROM (
        SELECT FROM backwave_job
        WHERE limit_key = given.key AND held_since IS NULL AND finished_at IS NULL
            AND state IN ('running', 'scheduled') AND due_at <= {NOW}
        ORDER BY limit_key, state, due_at, id LIMIT given.room) ahead
), (
    SELECT id FROM backwave_job
    WHERE limit_key = given.key AND state = 'scheduled' AND held_since IS NOT NULL
    ORDER BY held_since, id LIMIT 1) IS NOT NULL
FROM json_to_recordset(%(items)s::json) AS given(key text, room int)
""",
    sqlite="""
SELECT %(key)s, (
    SELECT count(*) FROM (
        SELECT 1 FROM backwave_job INDEXED BY backwave_job_limited
        WHERE limit_key = %(key)s AND held_since IS NULL AND finished_at IS NULL
            AND state IN ('running', 'scheduled') AND due_at <= %(now)s
        LIMIT %(room)s)
), EXISTS (
    SELECT 1 FROM backwave_job INDEXED BY backwave_job_held
    WHERE limit_key = %(key)s AND state = 'scheduled' AND held_since IS NOT NULL)
""",
)

# Skips through the index from one key to the next.
LIST_HELD_KEYS = Statement(
    postgres="""
WITH RECURSIVE found(key) AS (
    SELECT %(after)s::text COLLATE "C"
    UNION ALL
    SELECT (
        SELECT limit_key FROM backwave_job
        WHERE state = 'scheduled' AND held_since IS NOT NULL AND limit_key > key
        ORDER BY limit_key, held_since LIMIT 1)
    FROM found WHERE key IS NOT NULL
)
SELECT key FROM found WHERE key > %(after)s LIMIT %(limit)s
""",
    sqlite="""
WITH RECURSIVE found(key) AS (
    SELECT %(after)s
    UNION ALL
    SELECT (
        SELECT limit_key FROM backwave_job INDEXED BY backwave_job_held
        WHERE state = 'scheduled' AND held_since IS NOT NULL AND limit_key > key
        ORDER BY limit_key LIMIT 1)
    FROM found WHERE key IS NOT NULL LIMIT %(limit)s + 1
)
SELECT key FROM found WHERE key > %(after)s
""",
)
