"""The store's statements for SQLite. Each is whole: fill in its parameters and it runs in sqlite3.

A writer holds the whole database's lock, so it reads rows, decides in Python, and writes them back.
No statement here reads a tag.
"""

INSERT_JOB = """
INSERT INTO backwave_job (engine, wire_name, queue, payload, output, state, error_type, enqueued_at,
    due_at, finished_at, attempts, max_attempts, budget, retrying, lease_expires_at,
    cancel_requested, fingerprint, parent_id)
VALUES (%(engine)s, %(wire_name)s, %(queue)s, %(payload)s, %(output)s, %(state)s, %(error_type)s,
    %(enqueued_at)s, %(due_at)s, %(finished_at)s, %(attempts)s, %(max_attempts)s, %(budget)s,
    %(retrying)s, %(lease_expires_at)s, %(cancel_requested)s, %(fingerprint)s, %(parent_id)s)
"""

SET_KEYS = """
UPDATE backwave_job SET limit_key = %(limit_key)s, unique_key = %(unique_key)s, tick = %(tick)s,
    held_since = iif(%(held)s, due_at, NULL), due_at = iif(%(held)s, %(held_due_at)s, due_at)
WHERE id = %(id)s
"""

# An output of NULL keeps the stored one, and an empty one clears it.
UPDATE_JOB = """
UPDATE backwave_job SET state = %(state)s, error_type = %(error_type)s,
    enqueued_at = %(enqueued_at)s, due_at = %(due_at)s, finished_at = %(finished_at)s,
    attempts = %(attempts)s, max_attempts = %(max_attempts)s, budget = %(budget)s,
    retrying = %(retrying)s, lease_expires_at = %(lease_expires_at)s,
    cancel_requested = %(cancel_requested)s, isolate = %(isolate)s,
    worker_losses = %(worker_losses)s, run_alone = %(run_alone)s, grace_until = %(grace_until)s,
    fingerprint = %(fingerprint)s, output = nullif(coalesce(%(output)s, output), '')
WHERE id = %(id)s
"""

INSERT_TAG = """
INSERT INTO backwave_tag (job_id, key, value) VALUES (%(job_id)s, %(key)s, %(value)s)
ON CONFLICT DO NOTHING
"""

# Running

# Skips through the index from one queue's name to the next. The longest wait comes first.
LIST_DUE_QUEUES = """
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
SELECT name FROM found JOIN backwave_job head ON head.id = (
    SELECT id FROM backwave_job
    WHERE state = 'scheduled' AND engine = 'backwave' AND queue = name AND due_at <= %(now)s
    ORDER BY due_at, id LIMIT 1)
ORDER BY head.due_at, head.id
"""

LIST_DUE_JOBS_IN_QUEUE = """
SELECT id, attempts + 1, wire_name, queue, max_attempts, budget,
    isolate IS TRUE OR run_alone OR wire_name IN (SELECT value FROM json_each(%(isolated_types)s))
        AS isolated,
    run_alone, coalesce(grace_until <= %(now)s, 0), payload, tick
FROM backwave_job INDEXED BY backwave_job_due
WHERE state = 'scheduled' AND engine = 'backwave' AND queue = %(queue)s AND due_at <= %(now)s
    AND NOT (isolated AND %(isolated_limit)s = 0 OR run_alone AND %(skip_alone)s)
ORDER BY due_at, id LIMIT %(limit)s
"""

# For every queue. It skips the jobs of paused queues one by one.
LIST_OLDEST_DUE_JOBS = """
SELECT id, attempts + 1, wire_name, queue, max_attempts, budget,
    isolate IS TRUE OR run_alone OR wire_name IN (SELECT value FROM json_each(%(isolated_types)s))
        AS isolated,
    run_alone, coalesce(grace_until <= %(now)s, 0), payload, tick
FROM backwave_job INDEXED BY backwave_job_oldest_due
WHERE state = 'scheduled' AND engine = 'backwave' AND attempts >= 0 AND due_at <= %(now)s
    AND queue NOT IN (SELECT name FROM backwave_queue WHERE paused_at IS NOT NULL)
    AND NOT (isolated AND %(isolated_limit)s = 0 OR run_alone AND %(skip_alone)s)
ORDER BY due_at, id LIMIT %(limit)s
"""

LIST_PAUSED_QUEUES = "SELECT name FROM backwave_queue WHERE paused_at IS NOT NULL"

HAS_PAUSED_BACKLOG = """
SELECT 1 FROM backwave_queue WHERE paused_at IS NOT NULL AND (
    SELECT id FROM backwave_job WHERE state = 'scheduled' AND engine = 'backwave' AND queue = name
    ORDER BY due_at, id LIMIT 1 OFFSET %(size)s) IS NOT NULL LIMIT 1
"""

START_JOBS = """
UPDATE backwave_job
SET state = 'running', attempts = attempts + 1, retrying = 0, release = %(release)s,
    lease_expires_at = %(lease_expires_at)s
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

READ_JOBS = """
SELECT id, state, error_type, enqueued_at, due_at, finished_at, attempts, max_attempts, budget,
    retrying, lease_expires_at, cancel_requested, isolate, worker_losses, run_alone, grace_until,
    fingerprint, worker_ms
FROM backwave_job WHERE id IN (SELECT value FROM json_each(%(ids)s))
"""

FINISH_ATTEMPT = """
UPDATE backwave_attempt
SET finished_at = %(finished_at)s, outcome = %(outcome)s, error_type = %(error_type)s,
    fingerprint = %(fingerprint)s, failed_at = %(failed_at)s, dead_lettered = %(dead_lettered)s,
    error = %(error)s, warnings = %(warnings)s, log = coalesce(%(log)s, log),
    progress_done = coalesce(%(progress_done)s, progress_done),
    progress_total = CASE WHEN %(progress_done)s IS NULL
        THEN progress_total ELSE %(progress_total)s END
WHERE job_id = %(job_id)s AND number = %(number)s
"""

FORGET_SNOOZES = """
DELETE FROM backwave_attempt WHERE job_id = %(id)s AND number < %(oldest)s AND outcome = 'snoozed'
"""

# After TIME_JOB, for a job whose attempts are no longer all there.
ADD_WORKER_TIME = """
UPDATE backwave_job SET worker_ms = min(%(before)s + iif(%(counts)s, run_ms, 0), 549755813887)
WHERE id = %(id)s
"""

# As PostgreSQL's TIME_JOBS. Times are text, whose microseconds strftime would round. Beside a
# single max(), other columns come from the row that has it.
TIME_JOB = """
UPDATE backwave_job SET timed_attempts = attempts,
    release = (
        SELECT release FROM backwave_attempt WHERE job_id = %(id)s ORDER BY number DESC LIMIT 1),
    (run_ms, wait_ms, worker_ms) = (
        SELECT run_ms, wait_ms, worker_ms FROM (
            SELECT max(number), run_ms, wait_ms, min(sum(run_ms), 549755813887) AS worker_ms FROM (
                SELECT number,
                    min(max(((strftime('%%s', substr(finished_at, 1, 19)) - started) * 1000000
                        + substr(finished_at, 21) - fraction) / 1000, 0), 549755813887) AS run_ms,
                    min(max(((started - strftime('%%s', substr(since, 1, 19))) * 1000000
                        + fraction - substr(since, 21)) / 1000, 0), 549755813887) AS wait_ms
                FROM (
                    SELECT number, finished_at, substr(started_at, 21) AS fraction,
                        strftime('%%s', substr(started_at, 1, 19)) AS started,
                        max(due_at, coalesce((
                            SELECT finished_at FROM backwave_attempt
                            WHERE job_id = %(id)s AND number = attempt.number - 1), '')) AS since
                    FROM backwave_attempt attempt
                    WHERE job_id = %(id)s AND outcome NOT IN ('lost', 'released')))))
WHERE id = %(id)s
"""

UPDATE_RUNNING_ATTEMPT = """
UPDATE backwave_attempt
SET log = coalesce(%(log)s, log), progress_done = coalesce(%(progress_done)s, progress_done),
    progress_total = CASE WHEN %(progress_done)s IS NULL
        THEN progress_total ELSE %(progress_total)s END
WHERE job_id = %(job_id)s AND number = %(number)s AND outcome IS NULL
"""

RENEW_LEASES = """
UPDATE backwave_job SET lease_expires_at = %(lease_expires_at)s
WHERE state = 'running' AND %(worker)s = (
    SELECT worker FROM backwave_attempt
    WHERE job_id = backwave_job.id AND number = backwave_job.attempts)
"""

RENEW_WORKER = """
INSERT INTO backwave_worker (name, index_format, queues, concurrency, status, started_at, seen_at,
    expires_at, lease_expires_at)
VALUES (%(worker)s, %(index_format)s,
    %(queues)s, %(concurrency)s, %(status)s, %(now)s, %(now)s, %(expires_at)s,
    %(lease_expires_at)s)
ON CONFLICT (name) DO UPDATE SET status = excluded.status, seen_at = excluded.seen_at,
    expires_at = excluded.expires_at, lease_expires_at = excluded.lease_expires_at
"""

LIST_HELD_ATTEMPTS = """
SELECT id, attempts, cancel_requested FROM backwave_job job
WHERE state = 'running' AND %(worker)s = (
    SELECT worker FROM backwave_attempt WHERE job_id = job.id AND number = job.attempts)
"""
