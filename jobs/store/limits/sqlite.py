"""The limits' statements for SQLite. Each does for one key or job what PostgreSQL's does for many.

No statement here reads a tag.
"""

LOCK_KEYS = """
INSERT INTO backwave_limitkey (key, description) VALUES (%(key)s, %(description)s)
ON CONFLICT (key) DO UPDATE SET description = excluded.description
WHERE description <> excluded.description
"""

READ_USE = """
SELECT %(key)s, count(*), (SELECT starts FROM backwave_limitkey WHERE key = %(key)s), %(now)s
FROM backwave_job INDEXED BY backwave_job_limited
WHERE limit_key = %(key)s AND state = 'running' AND held_since IS NULL AND finished_at IS NULL
"""

READ_LINES = """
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
"""

LOCK_CANDIDATES = """
SELECT %(key)s, due_at || '', id, queue, false FROM backwave_job
WHERE id = %(id)s AND state = 'scheduled' AND attempts = %(attempt)s - 1 AND due_at <= %(now)s
"""

SET_KEY = "UPDATE backwave_job SET limit_key = %(key)s, held_since = NULL WHERE id = %(id)s"

MOVE_JOBS = """
UPDATE backwave_job SET limit_key = %(key)s,
    held_since = iif(%(hold)s, coalesce(held_since, due_at), NULL),
    due_at = iif(%(hold)s, %(held_due_at)s, coalesce(held_since, due_at))
WHERE id = %(id)s AND state = 'scheduled' AND coalesce(held_since, due_at) <= %(now)s
"""

SAVE_STARTS = """
UPDATE backwave_limitkey SET starts = %(starts)s, expires_at = %(expires_at)s WHERE key = %(key)s
"""

COUNT_AHEAD = """
SELECT %(key)s, (
    SELECT count(*) FROM (
        SELECT 1 FROM backwave_job INDEXED BY backwave_job_limited
        WHERE limit_key = %(key)s AND held_since IS NULL AND finished_at IS NULL
            AND state IN ('running', 'scheduled') AND due_at <= %(now)s
        LIMIT %(room)s)
), EXISTS (
    SELECT 1 FROM backwave_job INDEXED BY backwave_job_held
    WHERE limit_key = %(key)s AND state = 'scheduled' AND held_since IS NOT NULL)
"""

LIST_HELD_KEYS = """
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
"""
