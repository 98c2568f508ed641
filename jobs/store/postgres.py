"""The store's statements for PostgreSQL. Each is whole: fill in its parameters and it runs in psql.

No statement here reads a tag.
"""

# Enqueueing. Each is one statement, and so one round trip that needs no transaction of its own.
# For a single job, planning costs more than running, so that case has simpler statements.

INSERT_UNTAGGED_JOB = """
INSERT INTO backwave_job (
    wire_name, queue, enqueued_at, due_at, max_attempts, budget, payload, parent_id)
VALUES (%(wire_name)s, %(queue)s, statement_timestamp(),
    coalesce(%(due_at)s::timestamptz, statement_timestamp() + %(delay)s::interval),
    %(max_attempts)s, %(max_attempts)s, %(payload)s, %(parent_id)s)
RETURNING id, CASE WHEN %(notify)s THEN pg_notify('backwave_jobs', '') END
"""

INSERT_TAGGED_JOB = """
WITH job AS (
    INSERT INTO backwave_job (
        wire_name, queue, enqueued_at, due_at, max_attempts, budget, payload, parent_id)
    VALUES (%(wire_name)s, %(queue)s, statement_timestamp(),
        coalesce(%(due_at)s::timestamptz, statement_timestamp() + %(delay)s::interval),
        %(max_attempts)s, %(max_attempts)s, %(payload)s, %(parent_id)s)
    RETURNING id, CASE WHEN %(notify)s THEN pg_notify('backwave_jobs', '') END
), tag AS (
    INSERT INTO backwave_tag (job_id, key, value)
    SELECT id, unnest(%(tag_keys)s::text[]), unnest(%(tag_values)s::text[]) FROM job
)
SELECT id FROM job
"""

# "columns" is a JSON object of lists. "tag_job" holds each tag's job, as its position from 1.
INSERT_JOBS = """
WITH given AS MATERIALIZED (
    SELECT *, ARRAY(SELECT nextval('backwave_job_id_seq') FROM unnest(max_attempts)) AS id
    FROM json_to_record(%(columns)s::json) AS given(
        wire_name text[], queue text[], due_at timestamptz[], delay float8[], max_attempts int[],
        payload text[], parent_id bigint[], limit_key text[], held bool[], unique_key text[],
        tick timestamptz[], tag_job int[], tag_key text[], tag_value text[])
), job AS (
    INSERT INTO backwave_job (id, wire_name, queue, enqueued_at, due_at, held_since, max_attempts,
        budget, payload, parent_id, limit_key, unique_key, tick)
    SELECT new.id, new.wire_name, new.queue, statement_timestamp(),
        CASE WHEN new.held THEN %(held_due_at)s ELSE due END, CASE WHEN new.held THEN due END,
        new.max_attempts, new.max_attempts, new.payload, new.parent_id, new.limit_key,
        new.unique_key, new.tick
    FROM given, unnest(id, wire_name, queue, due_at, delay, max_attempts, payload, parent_id,
            limit_key, held, unique_key, tick)
        AS new(id, wire_name, queue, due_at, delay, max_attempts, payload, parent_id,
            limit_key, held, unique_key, tick),
        LATERAL (
            SELECT coalesce(new.due_at, statement_timestamp() + make_interval(secs => new.delay))
        ) AS start(due)
), tag AS (
    INSERT INTO backwave_tag (job_id, key, value)
    SELECT id[unnest(tag_job)], unnest(tag_key), unnest(tag_value) FROM given
)
SELECT id, CASE WHEN %(notify)s THEN pg_notify('backwave_jobs', '') END FROM given
"""

NOTIFY_WORKERS = "NOTIFY backwave_jobs"

# Running

# Both claims lock the first due jobs, and take them up to the first one that does not fit: an
# isolated job past "isolated_limit", or a job that must run alone. Jobs past that cut come back
# with no payload. A job of "limited_types" is taken but not started: store.limits decides about it.

# For every queue, in the order of due time. It skips the jobs of paused queues one by one.
CLAIM_OLDEST_JOBS = """
WITH locked AS (
    SELECT id, attempts + 1 AS attempt, wire_name, queue, max_attempts, budget, isolated,
        run_alone, grace_until, payload, tick,
        wire_name = ANY (%(limited_types)s::text[]) AS limited
    FROM backwave_job job, LATERAL (
        SELECT isolate IS TRUE OR run_alone OR wire_name = ANY (%(isolated_types)s::text[])
    ) kind(isolated)
    WHERE state = 'scheduled' AND engine = 'backwave' AND attempts >= 0
        AND due_at <= statement_timestamp()
        AND queue NOT IN (SELECT name FROM backwave_queue WHERE paused_at IS NOT NULL)
        AND NOT (isolated AND %(isolated_limit)s = 0 OR run_alone AND %(skip_alone)s)
    ORDER BY due_at, id LIMIT %(limit)s FOR NO KEY UPDATE OF job SKIP LOCKED
), ranked AS MATERIALIZED (
    SELECT *, row_number() OVER earlier AS position,
        count(*) FILTER (WHERE isolated) OVER earlier <= %(isolated_limit)s
            AND NOT bool_or(run_alone) OVER earlier AS fits
    FROM locked WINDOW earlier AS (ROWS UNBOUNDED PRECEDING)
), job AS (
    UPDATE backwave_job
    SET state = 'running', attempts = attempts + 1, retrying = false, release = %(release)s::text,
        lease_expires_at = clock_timestamp() + make_interval(secs => %(lease)s)
    WHERE id = ANY (ARRAY(
        SELECT id FROM ranked WHERE (fits OR position = 1 AND %(idle)s) AND NOT limited))
    RETURNING id, attempts, due_at
), attempt AS (
    INSERT INTO backwave_attempt (job_id, number, worker, release, due_at, started_at)
    SELECT id, attempts, %(worker)s, %(release)s::text, due_at, statement_timestamp() FROM job
), release AS (
    INSERT INTO backwave_release (name, started_at)
    SELECT %(release)s::text, statement_timestamp()
    WHERE %(release)s::text IS NOT NULL AND EXISTS (SELECT FROM job) ON CONFLICT DO NOTHING
)
SELECT position, fits, id, attempt, wire_name, queue, max_attempts, budget, isolated, run_alone,
    (grace_until <= statement_timestamp()) IS TRUE,
    CASE WHEN fits OR position = 1 AND %(idle)s THEN payload END, tick
FROM ranked
"""

# For "queues", in their order.
CLAIM_JOBS_BY_QUEUE = """
WITH locked AS (
    -- The outer limit ends the loop over the queues, so a later queue's rows are not even locked.
    SELECT head.* FROM unnest(%(queues)s::text[]) AS name, LATERAL (
        SELECT id, attempts + 1 AS attempt, wire_name, queue, max_attempts, budget, isolated,
            run_alone, grace_until, payload, tick,
            wire_name = ANY (%(limited_types)s::text[]) AS limited
        FROM backwave_job job, LATERAL (
            SELECT isolate IS TRUE OR run_alone OR wire_name = ANY (%(isolated_types)s::text[])
        ) kind(isolated)
        WHERE state = 'scheduled' AND engine = 'backwave' AND queue = name
            AND due_at <= statement_timestamp()
            AND NOT (isolated AND %(isolated_limit)s = 0 OR run_alone AND %(skip_alone)s)
        ORDER BY due_at, id LIMIT %(limit)s FOR NO KEY UPDATE OF job SKIP LOCKED) head
    WHERE name NOT IN (SELECT name FROM backwave_queue WHERE paused_at IS NOT NULL)
    LIMIT %(limit)s
), ranked AS MATERIALIZED (
    SELECT *, row_number() OVER earlier AS position,
        count(*) FILTER (WHERE isolated) OVER earlier <= %(isolated_limit)s
            AND NOT bool_or(run_alone) OVER earlier AS fits
    FROM locked WINDOW earlier AS (ROWS UNBOUNDED PRECEDING)
), job AS (
    UPDATE backwave_job
    SET state = 'running', attempts = attempts + 1, retrying = false, release = %(release)s::text,
        lease_expires_at = clock_timestamp() + make_interval(secs => %(lease)s)
    WHERE id = ANY (ARRAY(
        SELECT id FROM ranked WHERE (fits OR position = 1 AND %(idle)s) AND NOT limited))
    RETURNING id, attempts, due_at
), attempt AS (
    INSERT INTO backwave_attempt (job_id, number, worker, release, due_at, started_at)
    SELECT id, attempts, %(worker)s, %(release)s::text, due_at, statement_timestamp() FROM job
), release AS (
    INSERT INTO backwave_release (name, started_at)
    SELECT %(release)s::text, statement_timestamp()
    WHERE %(release)s::text IS NOT NULL AND EXISTS (SELECT FROM job) ON CONFLICT DO NOTHING
)
SELECT position, fits, id, attempt, wire_name, queue, max_attempts, budget, isolated, run_alone,
    (grace_until <= statement_timestamp()) IS TRUE,
    CASE WHEN fits OR position = 1 AND %(idle)s THEN payload END, tick
FROM ranked
"""

# PostgreSQL sends rows at the end of a round trip, or once 8 kB have gathered. This fills them up.
FLUSH_OUTPUT = "SELECT repeat(' ', 8192)"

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
SELECT name FROM found, LATERAL (
    SELECT due_at, id FROM backwave_job
    WHERE state = 'scheduled' AND engine = 'backwave' AND queue = name
    ORDER BY due_at, id LIMIT 1) head
WHERE due_at <= statement_timestamp() ORDER BY due_at, id
"""

HAS_PAUSED_BACKLOG = """
SELECT 1 FROM backwave_queue WHERE paused_at IS NOT NULL AND EXISTS (
    SELECT FROM backwave_job WHERE state = 'scheduled' AND engine = 'backwave' AND queue = name
    ORDER BY due_at, id OFFSET %(size)s) LIMIT 1
"""

# This is lifecycle.after_attempt, for a JSON list of results that leave out what is null or false.
# The condition on "job.state" and "job.attempts" is the stale-owner guard. A locked job is skipped,
# so that it holds up no other. Joins say "= ANY" because with a plain "=", a planner
# that takes a table for small would read all of it.
FINISH_ATTEMPTS = """
WITH owned AS MATERIALIZED (
    SELECT given.*, decided.*, timed.*
    FROM json_to_recordset(%(results)s::json) AS given(
        job_id bigint, attempt int, outcome text, state text, cost int, delay float8,
        log text, progress_done bigint, progress_total bigint,
        error_type text, grace float8, isolate bool, run_alone bool, lost_with_worker bool,
        fingerprint text, error text, output text, warnings text, tag_keys text[], tag_values text[]
    ), LATERAL (
        SELECT
            CASE WHEN job.cancel_requested AND given.state <> 'succeeded' THEN 'cancelled'
                ELSE given.state END AS new_state,
            CASE WHEN job.cancel_requested AND given.outcome = 'failed' THEN 'cancelled'
                ELSE given.outcome END AS new_outcome
        FROM backwave_job job
        WHERE job.id = given.job_id AND job.state = 'running' AND job.attempts = given.attempt
            AND (given.lost_with_worker IS NULL OR job.lease_expires_at < statement_timestamp())
        FOR NO KEY UPDATE SKIP LOCKED) decided
    -- The same as TIME_JOBS, from this attempt alone.
    LEFT JOIN LATERAL (
        SELECT
            least(greatest(floor(extract(epoch FROM statement_timestamp() - started_at) * 1000), 0),
                549755813887)::bigint AS run_ms,
            least(greatest(floor((extract(epoch FROM started_at) - extract(epoch FROM greatest(
                due_at, (SELECT finished_at FROM backwave_attempt
                WHERE given.attempt > 1 AND job_id = given.job_id AND number = given.attempt - 1)
            ))) * 1000), 0), 549755813887)::bigint AS wait_ms
        FROM backwave_attempt
        WHERE job_id = given.job_id AND number = given.attempt
            AND given.outcome NOT IN ('lost', 'released')
        LIMIT 1) timed ON true
), job AS (
    UPDATE backwave_job job SET
        state = new_state,
        error_type = CASE WHEN outcome NOT IN ('succeeded', 'cancelled')
            THEN coalesce(owned.error_type, job.error_type) END,
        fingerprint = CASE WHEN outcome NOT IN ('succeeded', 'cancelled')
            THEN coalesce(owned.fingerprint, job.fingerprint) END,
        due_at = CASE WHEN new_state = 'scheduled' AND delay IS NOT NULL
            THEN statement_timestamp() + make_interval(secs => delay) ELSE due_at END,
        finished_at = CASE WHEN new_state <> 'scheduled' THEN statement_timestamp() END,
        budget = budget - coalesce(cost, 0),
        retrying = new_state = 'scheduled' AND new_outcome NOT IN ('released', 'snoozed'),
        lease_expires_at = NULL,
        cancel_requested = false,
        isolate = coalesce(owned.isolate, job.isolate),
        worker_losses = CASE WHEN lost_with_worker
            THEN coalesce(worker_losses, 0) + 1 ELSE worker_losses END,
        run_alone = owned.run_alone IS TRUE,
        grace_until = CASE WHEN new_state = 'scheduled' AND grace IS NOT NULL
            THEN coalesce(grace_until, statement_timestamp() + make_interval(secs => grace)) END,
        run_ms = coalesce(owned.run_ms, job.run_ms),
        wait_ms = coalesce(owned.wait_ms, job.wait_ms),
        worker_ms = CASE WHEN owned.run_ms IS NULL THEN worker_ms
            ELSE least(coalesce(worker_ms, 0) + owned.run_ms, 549755813887) END,
        timed_attempts = CASE WHEN coalesce(timed_attempts, 0) = attempts - 1
            THEN attempts ELSE timed_attempts END,
        output = CASE WHEN new_state = 'succeeded' THEN owned.output ELSE job.output END
    FROM owned WHERE job.id = ANY (ARRAY[owned.job_id])
), attempt AS (
    UPDATE backwave_attempt attempt SET
        finished_at = statement_timestamp(), outcome = new_outcome, error_type = owned.error_type,
        fingerprint = owned.fingerprint,
        failed_at = CASE WHEN owned.fingerprint IS NOT NULL THEN statement_timestamp() END,
        dead_lettered = CASE WHEN owned.fingerprint IS NOT NULL
            THEN new_state = 'dead_lettered' END,
        error = owned.error, warnings = coalesce(owned.warnings, ''),
        log = coalesce(owned.log, attempt.log),
        progress_done = coalesce(owned.progress_done, attempt.progress_done),
        progress_total = CASE WHEN owned.progress_done IS NULL
            THEN attempt.progress_total ELSE owned.progress_total END
    FROM owned WHERE attempt.job_id = ANY (ARRAY[owned.job_id]) AND number = owned.attempt
), tag AS (
    INSERT INTO backwave_tag (job_id, key, value)
    SELECT job_id, unnest(tag_keys), unnest(tag_values) FROM owned
    ON CONFLICT DO NOTHING
)
SELECT job_id, attempt, new_state FROM owned
"""

# FINISH_ATTEMPTS for the usual batch: first attempts that succeeded, with no warning, log or
# progress. PostgreSQL sets a statement up anew for each run, and this one has far less to set up.
FINISH_FIRST_SUCCESSES = """
WITH owned AS (
    UPDATE backwave_attempt attempt SET finished_at = statement_timestamp(), outcome = 'succeeded'
    FROM json_to_recordset(%(results)s::json) AS given(
        job_id bigint, attempt int, output text, tag_keys text[], tag_values text[]
    ), LATERAL (
        SELECT FROM backwave_job job
        WHERE job.id = given.job_id AND job.state = 'running' AND job.attempts = given.attempt
        FOR NO KEY UPDATE SKIP LOCKED) locked
    WHERE attempt.job_id = ANY (ARRAY[given.job_id]) AND number = given.attempt
    RETURNING given.*,
        least(greatest(floor(extract(epoch FROM finished_at - started_at) * 1000), 0),
            549755813887)::bigint AS run_ms,
        least(greatest(floor((extract(epoch FROM started_at) - extract(epoch FROM due_at)) * 1000),
            0), 549755813887)::bigint AS wait_ms
), tag AS (
    INSERT INTO backwave_tag (job_id, key, value)
    SELECT job_id, unnest(tag_keys), unnest(tag_values) FROM owned
    ON CONFLICT DO NOTHING
)
UPDATE backwave_job job SET
    state = 'succeeded', error_type = NULL, fingerprint = NULL, finished_at = statement_timestamp(),
    retrying = false, lease_expires_at = NULL, cancel_requested = false, run_alone = false,
    grace_until = NULL, run_ms = owned.run_ms, wait_ms = owned.wait_ms, worker_ms = owned.run_ms,
    timed_attempts = 1, output = owned.output
FROM owned WHERE job.id = ANY (ARRAY[owned.job_id])
RETURNING job_id, attempt, state
"""

# "oldest" is the number of the oldest snoozed attempt that each job keeps.
FORGET_SNOOZES = """
DELETE FROM backwave_attempt WHERE id = ANY (ARRAY(
    SELECT old.id FROM json_to_recordset(%(jobs)s::json) AS given(id bigint, oldest int), LATERAL (
        SELECT id FROM backwave_attempt
        WHERE job_id = given.id AND number < given.oldest AND outcome = 'snoozed'
        FOR UPDATE SKIP LOCKED) old))
"""

# Copies timings and the release from all of a job's attempts. The parameter is a JSON list of
# objects with an "id". A lost or released attempt leaves the due time as it was, so a wait starts
# no earlier than the end of the attempt before. The index holds durations up to 2 ** 39 - 1.
# A due time can be infinite, and PostgreSQL subtracts such a time only as a number.
TIME_JOBS = """
UPDATE backwave_job job SET timed_attempts = attempts, (run_ms, wait_ms, worker_ms, release) = (
    SELECT (array_agg(run_ms ORDER BY number DESC) FILTER (WHERE counts))[1],
        (array_agg(wait_ms ORDER BY number DESC) FILTER (WHERE counts))[1],
        CASE WHEN bool_or(counts) THEN least(sum(run_ms) FILTER (WHERE counts), 549755813887) END,
        (array_agg(release ORDER BY number DESC))[1]
    FROM (
        SELECT number, release, outcome NOT IN ('lost', 'released') AS counts,
            least(greatest(floor(extract(epoch FROM finished_at - started_at) * 1000), 0),
                549755813887) AS run_ms,
            least(greatest(floor((extract(epoch FROM started_at) - extract(epoch FROM
                greatest(due_at, lag(finished_at) OVER (ORDER BY number)))) * 1000), 0),
                549755813887) AS wait_ms
        FROM backwave_attempt WHERE job_id = job.id) attempt)
WHERE id = ANY (ARRAY(SELECT id FROM json_to_recordset(%s::json) AS given(id bigint)))
"""

UPDATE_RUNNING_ATTEMPTS = """
UPDATE backwave_attempt attempt SET
    log = coalesce(given.log, attempt.log),
    progress_done = coalesce(given.progress_done, attempt.progress_done),
    progress_total = CASE WHEN given.progress_done IS NULL
        THEN attempt.progress_total ELSE given.progress_total END
FROM json_to_recordset(%(updates)s::json) AS given(
    job_id bigint, number int, progress_done bigint, progress_total bigint, log text
), LATERAL (
    SELECT id FROM backwave_attempt
    WHERE job_id = given.job_id AND number = given.number AND outcome IS NULL
    FOR NO KEY UPDATE SKIP LOCKED) running
WHERE attempt.id = ANY (ARRAY[running.id])
"""

RENEW_LEASES = """
UPDATE backwave_job SET lease_expires_at = clock_timestamp() + make_interval(secs => %(lease)s)
WHERE id IN (
    SELECT id FROM backwave_job job
    WHERE state = 'running' AND %(worker)s = (
        SELECT worker FROM backwave_attempt WHERE job_id = job.id AND number = job.attempts)
    FOR NO KEY UPDATE SKIP LOCKED)
"""

RENEW_WORKER = """
INSERT INTO backwave_worker (name, index_format, queues, concurrency, status, started_at, seen_at,
    expires_at, lease_expires_at)
VALUES (%(worker)s, %(index_format)s,
    %(queues)s::jsonb, %(concurrency)s, %(status)s::jsonb, clock_timestamp(),
    clock_timestamp(), clock_timestamp() + make_interval(secs => %(life)s),
    clock_timestamp() + make_interval(secs => %(lease)s))
ON CONFLICT (name) DO UPDATE SET status = excluded.status, seen_at = excluded.seen_at,
    expires_at = excluded.expires_at, lease_expires_at = excluded.lease_expires_at
"""

LIST_HELD_ATTEMPTS = """
SELECT id, attempts, cancel_requested FROM backwave_job job
WHERE state = 'running' AND %(worker)s = (
    SELECT worker FROM backwave_attempt WHERE job_id = job.id AND number = job.attempts)
"""

# The table locks that a renewal needs.
WAIT_FOR_WRITERS = "LOCK backwave_job, backwave_attempt, backwave_worker IN ROW EXCLUSIVE MODE"
