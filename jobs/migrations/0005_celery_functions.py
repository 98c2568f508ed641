"""The two statements that every Celery task waits for, as functions on PostgreSQL.

Planning them costs almost as much as running them. A function keeps its plans, and unlike a
prepared statement it also works behind PgBouncer. ``jobs.store.celery_sql`` calls them.
"""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

# A plan that was made for small tables is kept until they are next analysed. So each stored table
# is read by a list of ids, whichever way it is joined, and the sort cannot use an index.
ON_INDEXES = """
SET plan_cache_mode = force_generic_plan SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off
"""

READ = f"""
CREATE FUNCTION backwave_celery_read(lock_class int, lock_keys int[], task_ids text[])
RETURNS text LANGUAGE plpgsql {ON_INDEXES} AS $$
DECLARE job_ids bigint[];
BEGIN
    PERFORM pg_advisory_xact_lock(lock_class, key) FROM unnest(lock_keys) AS key;
    -- Each statement sees what was committed while the locks were awaited.
    job_ids := ARRAY(SELECT job_id FROM backwave_celerytask WHERE task_id = ANY(task_ids));
    RETURN (
        SELECT json_build_array(clock_timestamp(), json_agg(stored)) FROM (
            SELECT t.id, t.task_id, t.nesting, t.job_id, t.superseded, t.declared, t.revoking,
                t.expires_at, t.runs, j.state, j.error_type, j.enqueued_at, j.due_at,
                j.finished_at, j.attempts, j.max_attempts, j.budget, j.retrying,
                j.lease_expires_at, j.cancel_requested
            FROM backwave_job j JOIN backwave_celerytask t ON t.job_id = j.id
            WHERE j.id = ANY(job_ids) AND t.task_id = ANY(task_ids)
            ORDER BY j.id + 0 FOR NO KEY UPDATE
        ) AS stored);
END $$
"""

WRITE = f"""
CREATE FUNCTION backwave_celery_write(
    job_ids bigint[], task_ids bigint[],
    job_rows json, task_rows json, new_task_rows json, attempt_rows json, tag_rows json)
RETURNS void LANGUAGE plpgsql {ON_INDEXES} AS $$
BEGIN
    IF job_rows IS NOT NULL THEN
        UPDATE backwave_job j SET state = given.state, error_type = given.error_type,
            enqueued_at = given.enqueued_at, due_at = given.due_at,
            finished_at = given.finished_at, attempts = given.attempts,
            max_attempts = given.max_attempts, budget = given.budget, retrying = given.retrying,
            lease_expires_at = given.lease_expires_at, cancel_requested = given.cancel_requested,
            output = nullif(coalesce(given.output, j.output), '')
        FROM json_populate_recordset(NULL::backwave_job, job_rows) AS given
        WHERE j.id = given.id AND j.id = ANY(job_ids);
    END IF;
    IF task_rows IS NOT NULL THEN
        UPDATE backwave_celerytask t SET declared = given.declared, revoking = given.revoking,
            expires_at = given.expires_at, runs = given.runs
        FROM json_populate_recordset(NULL::backwave_celerytask, task_rows) AS given
        WHERE t.id = given.id AND t.id = ANY(task_ids);
    END IF;
    IF new_task_rows IS NOT NULL THEN
        INSERT INTO backwave_celerytask (job_id, task_id, nesting, superseded, obstacle,
            later_tags, message, declared, revoking, expires_at, runs)
        SELECT job_id, task_id, nesting, superseded, obstacle,
            later_tags, message, declared, revoking, expires_at, runs
        FROM json_populate_recordset(NULL::backwave_celerytask, new_task_rows);
    END IF;
    IF attempt_rows IS NOT NULL THEN
        INSERT INTO backwave_attempt (job_id, number, worker, due_at, started_at, finished_at,
            outcome, error_type, warnings, error)
        SELECT job_id, number, worker, due_at, started_at, finished_at,
            outcome, error_type, warnings, error
        FROM json_populate_recordset(NULL::backwave_attempt, attempt_rows)
        ON CONFLICT (job_id, number) DO UPDATE SET finished_at = excluded.finished_at,
            outcome = excluded.outcome, error_type = excluded.error_type,
            warnings = excluded.warnings, error = excluded.error;
    END IF;
    IF tag_rows IS NOT NULL THEN
        INSERT INTO backwave_tag (job_id, key, value)
        SELECT job_id, key, value FROM json_populate_recordset(NULL::backwave_tag, tag_rows)
        ON CONFLICT DO NOTHING;
    END IF;
END $$
"""


def create(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    if editor.connection.vendor == "postgresql":
        editor.execute(READ, None)
        editor.execute(WRITE, None)


def drop(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    if editor.connection.vendor == "postgresql":
        editor.execute("DROP FUNCTION backwave_celery_read, backwave_celery_write")


class Migration(migrations.Migration):
    dependencies = [
        ("backwave", "0004_facet_index"),
    ]

    operations = [
        migrations.RunPython(create, drop),
    ]
