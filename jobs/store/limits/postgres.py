"""The limits' statements for PostgreSQL. No statement here reads a tag.

"items" is a JSON list of objects. Each statement deals with all of them. A look-up by id says
``state || ''``, or a planner that takes the scheduled jobs for few would read them all instead.
"""

# In sorted order, so that two workers cannot deadlock.
LOCK_KEYS = """
INSERT INTO backwave_limitkey (key, description)
SELECT key, description FROM json_to_recordset(%(items)s::json) AS given(key text, description text)
ORDER BY key COLLATE "C"
ON CONFLICT (key) DO UPDATE SET description = excluded.description
WHERE backwave_limitkey.description <> excluded.description
"""

# statement_timestamp() would be from before LOCK_KEYS waited, in the same round trip.
# The order leaves the planner only the key's index, where it might read all running jobs.
READ_USE = """
SELECT given.key, (
    SELECT count(*) FROM (
        SELECT FROM backwave_job
        WHERE limit_key = given.key AND state = 'running' AND held_since IS NULL
            AND finished_at IS NULL
        ORDER BY due_at, id) running
), (SELECT starts FROM backwave_limitkey WHERE key = given.key), clock_timestamp()
FROM json_to_recordset(%(items)s::json) AS given(key text)
"""

# Up to "free" of a key's due jobs that are not held, and up to "held" of those that are.
# "queues" is null for every queue.
READ_LINES = """
SELECT given.key, extract(epoch FROM job.due_at)::float8, job.id, job.queue, job.held
FROM json_to_recordset(%(items)s::json) AS given(key text, free int, held int), LATERAL (
    (SELECT due_at, id, queue, false AS held FROM backwave_job
    WHERE limit_key = given.key AND state = 'scheduled' AND held_since IS NULL
        AND finished_at IS NULL AND due_at <= statement_timestamp()
        AND queue <> ALL (%(paused)s::text[])
        AND (%(queues)s::text[] IS NULL OR queue = ANY (%(queues)s::text[]))
    ORDER BY limit_key, state, due_at, id LIMIT given.free)
    UNION ALL
    (SELECT held_since, id, queue, true FROM backwave_job
    WHERE limit_key = given.key AND state = 'scheduled' AND held_since IS NOT NULL
        AND queue <> ALL (%(paused)s::text[])
        AND (%(queues)s::text[] IS NULL OR queue = ANY (%(queues)s::text[]))
    ORDER BY held_since, id LIMIT given.held)) job
"""

# Those jobs that are still due for this attempt. It locks them.
LOCK_CANDIDATES = """
SELECT given.key, extract(epoch FROM job.due_at)::float8, given.id, job.queue, false
FROM json_to_recordset(%(items)s::json) AS given(id bigint, attempt int, key text), LATERAL (
    SELECT due_at, queue FROM backwave_job
    WHERE id = given.id AND state || '' = 'scheduled' AND attempts = given.attempt - 1
        AND due_at <= statement_timestamp()
    FOR NO KEY UPDATE SKIP LOCKED) job
"""

START_JOBS = """
WITH job AS (
    UPDATE backwave_job job
    SET state = 'running', attempts = attempts + 1, retrying = false, release = %(release)s::text,
        lease_expires_at = clock_timestamp() + make_interval(secs => %(lease)s),
        limit_key = given.key, held_since = NULL
    FROM json_to_recordset(%(items)s::json) AS given(id bigint, key text)
    WHERE job.id = ANY (ARRAY[given.id])
    RETURNING job.id, attempts, due_at
), release AS (
    INSERT INTO backwave_release (name, started_at)
    SELECT %(release)s::text, %(now)s::timestamptz
    WHERE %(release)s::text IS NOT NULL ON CONFLICT DO NOTHING
)
INSERT INTO backwave_attempt (job_id, number, worker, release, due_at, started_at)
SELECT id, attempts, %(worker)s, %(release)s::text, due_at, %(now)s::timestamptz FROM job
"""

# Holds or frees each job, unless it is locked or no longer waits.
MOVE_JOBS = """
UPDATE backwave_job job SET limit_key = given.key,
    held_since = CASE WHEN given.hold THEN found.since END,
    due_at = CASE WHEN given.hold THEN %(held_due_at)s::timestamptz ELSE found.since END
FROM json_to_recordset(%(items)s::json) AS given(id bigint, key text, hold bool), LATERAL (
    SELECT id, coalesce(held_since, due_at) AS since FROM backwave_job
    WHERE id = given.id AND state || '' = 'scheduled'
        AND coalesce(held_since, due_at) <= statement_timestamp()
    FOR NO KEY UPDATE SKIP LOCKED) found
WHERE job.id = ANY (ARRAY[found.id])
"""

SAVE_STARTS = """
UPDATE backwave_limitkey stored SET starts = given.starts, expires_at = given.expires_at
FROM json_to_recordset(%(items)s::json) AS given(key text, starts text, expires_at timestamptz)
WHERE stored.key = ANY (ARRAY[given.key])
"""

# For each key: how many jobs a new one would wait behind, up to "room", and whether any is held.
COUNT_AHEAD = """
SELECT given.key, (
    SELECT count(*) FROM (
        SELECT FROM backwave_job
        WHERE limit_key = given.key AND held_since IS NULL AND finished_at IS NULL
            AND state IN ('running', 'scheduled') AND due_at <= statement_timestamp()
        ORDER BY limit_key, state, due_at, id LIMIT given.room) ahead
), (
    SELECT id FROM backwave_job
    WHERE limit_key = given.key AND state = 'scheduled' AND held_since IS NOT NULL
    ORDER BY held_since, id LIMIT 1) IS NOT NULL
FROM json_to_recordset(%(items)s::json) AS given(key text, room int)
"""

# Skips through the index from one key to the next.
LIST_HELD_KEYS = """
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
"""
