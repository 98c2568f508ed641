"""Ending attempts, and writing what they have to show while they run."""

from collections.abc import Sequence
from functools import lru_cache

from jobs.core.fields import LONGEST_MS
from jobs.core.lifecycle import Transition
from jobs.core.states import JobState
from jobs.store.claim import NOTHING, ClaimRequest, Taken
from jobs.store.postgres import claim
from jobs.store.postgres.session import Query, as_json, fetch
from jobs.store.postgres.timings import DURATIONS
from jobs.store.results import AttemptResult, AttemptUpdate, NewStates, old_snoozes, unstarted
from jobs.store.statements import NOW, Row
from jobs.store.turns import Pick

# Every attempt ends here. This is lifecycle.after_attempt, for a JSON list of results that leave
# out what is null or false. The condition on "job.state" and "job.attempts" is the stale-owner
# guard. A locked job is skipped, so that it holds up no other. Joins say "= ANY" because with a
# plain "=", a planner that takes a table for small would read all of it.
FINISH_ATTEMPTS = f"""
WITH owned AS MATERIALIZED (
    SELECT given.*, decided.*
    FROM json_to_recordset(%(results)s::json) AS given(
        job_id bigint, attempt int, outcome text, state text, cost int, delay float8, ago float8,
        began float8, returns int, log text, progress_done bigint, progress_total bigint,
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
            AND (given.returns IS NULL OR given.returns = coalesce(job.returns, 0))
            AND (given.lost_with_worker IS NULL OR job.lease_expires_at < {NOW})
        FOR NO KEY UPDATE SKIP LOCKED) decided
), ended AS (
    UPDATE backwave_attempt attempt SET
        started_at = greatest(started_at, {NOW} - make_interval(secs => began)),
        finished_at = greatest(started_at, {NOW} - make_interval(secs => ago)),
        outcome = new_outcome, error_type = owned.error_type,
        fingerprint = owned.fingerprint,
        failed_at = CASE WHEN owned.fingerprint IS NOT NULL THEN {NOW} END,
        dead_lettered = CASE WHEN owned.fingerprint IS NOT NULL
            THEN new_state = 'dead_lettered' END,
        error = CASE WHEN is_erased IS NULL THEN owned.error END,
        log = CASE WHEN is_erased IS NULL THEN coalesce(owned.log, attempt.log) END,
        warnings = coalesce(owned.warnings, ''),
        progress_done = coalesce(owned.progress_done, attempt.progress_done),
        progress_total = CASE WHEN owned.progress_done IS NULL
            THEN attempt.progress_total ELSE owned.progress_total END
    FROM owned WHERE attempt.job_id = ANY (ARRAY[owned.job_id]) AND number = owned.attempt
    RETURNING owned.*, is_erased, {DURATIONS}
), tag AS (
    INSERT INTO backwave_tag (job_id, key, value)
    SELECT job_id, unnest(tag_keys), unnest(tag_values) FROM ended WHERE is_erased IS NULL
    ON CONFLICT DO NOTHING
)
UPDATE backwave_job job SET
    state = new_state,
    error_type = CASE WHEN outcome NOT IN ('succeeded', 'cancelled')
        THEN coalesce(ended.error_type, job.error_type) END,
    fingerprint = CASE WHEN outcome NOT IN ('succeeded', 'cancelled')
        THEN coalesce(ended.fingerprint, job.fingerprint) END,
    due_at = CASE WHEN new_state = 'scheduled' AND delay IS NOT NULL
        THEN {NOW} + make_interval(secs => delay) ELSE due_at END,
    finished_at = CASE WHEN new_state <> 'scheduled' THEN {NOW} END,
    waits_for = CASE WHEN new_state = 'scheduled' AND delay > 0 THEN 'time' ELSE 'worker' END,
    budget = budget - coalesce(cost, 0),
    retrying = new_state = 'scheduled' AND new_outcome NOT IN ('released', 'snoozed'),
    lease_expires_at = NULL,
    cancel_requested = cancel_requested AND new_state = 'succeeded',
    isolate = coalesce(ended.isolate, job.isolate),
    worker_losses = CASE WHEN lost_with_worker
        THEN coalesce(worker_losses, 0) + 1 ELSE worker_losses END,
    run_alone = ended.run_alone IS TRUE,
    grace_until = CASE WHEN new_state = 'scheduled' AND grace IS NOT NULL
        THEN coalesce(grace_until, {NOW} + make_interval(secs => grace)) END,
    run_ms = coalesce(ended.run_ms, job.run_ms),
    wait_ms = coalesce(ended.wait_ms, job.wait_ms),
    worker_ms = CASE WHEN ended.run_ms IS NULL THEN worker_ms
        ELSE least(coalesce(worker_ms, 0) + ended.run_ms, {LONGEST_MS}) END,
    output = CASE WHEN new_state = 'succeeded' AND is_erased IS NULL
        THEN ended.output ELSE job.output END
FROM ended WHERE job.id = ANY (ARRAY[ended.job_id])
RETURNING job_id, attempt, CASE WHEN is_erased THEN 'cancelled' ELSE new_state END
"""

# It follows FINISH_ATTEMPTS, and so has the locks of the jobs that it changes.
FORGET_UNSTARTED = """
WITH gone AS (
    DELETE FROM backwave_attempt attempt
    USING json_to_recordset(%(jobs)s::json) AS given(id bigint, returns int)
    WHERE job_id = ANY (ARRAY[given.id]) AND outcome = 'released' AND given.returns = (
        SELECT coalesce(returns, 0) FROM backwave_job WHERE id = given.id AND attempts = 1)
    RETURNING job_id
)
UPDATE backwave_job SET attempts = 0, release = NULL, returns = coalesce(returns, 0) + 1
WHERE id = ANY (ARRAY(SELECT job_id FROM gone))
"""

FORGET_SNOOZES = """
DELETE FROM backwave_attempt WHERE id = ANY (ARRAY(
    SELECT old.id FROM json_to_recordset(%(jobs)s::json) AS given(id bigint, oldest int), LATERAL (
        SELECT id FROM backwave_attempt
        WHERE job_id = given.id AND number < given.oldest AND outcome = 'snoozed'
        FOR UPDATE SKIP LOCKED) old))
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
    WHERE job_id = given.job_id AND number = given.number AND outcome IS NULL AND is_erased IS NULL
    FOR NO KEY UPDATE SKIP LOCKED) running
WHERE attempt.id = ANY (ARRAY[running.id])
"""


def finish_and_take(
    results: Sequence[AttemptResult], request: ClaimRequest | None, picks: Sequence[Pick]
) -> tuple[NewStates, Taken]:
    queries = [finish_query(results)] if results else []
    for text, jobs in (
        (FORGET_UNSTARTED, unstarted(results)),
        (FORGET_SNOOZES, old_snoozes(results)),
    ):
        queries += [Query(text, {"jobs": as_json(jobs)})] if jobs else []
    rows = fetch(*queries, *([claim.query(request, picks)] if request and picks else []))
    states = {(id, number): JobState(state) for id, number, state in (rows[0] if results else ())}
    return states, claim.taken(request, rows[-1]) if request and picks else NOTHING


def finish_query(results: Sequence[AttemptResult]) -> Query:
    return Query(FINISH_ATTEMPTS, {"results": as_json([_row(result) for result in results])})


def update_running(updates: Sequence[AttemptUpdate]) -> None:
    rows = [update._asdict() for update in updates]
    fetch(Query(UPDATE_RUNNING_ATTEMPTS, {"updates": as_json(rows)}))


@lru_cache
def _given(transition: Transition) -> Row:
    given = transition._replace(origin=None)._asdict().items()
    return {name: value for name, value in given if value is not None and value is not False}


def _row(result: AttemptResult) -> Row:
    row = _given(result.transition) | {
        "job_id": result.job_id,
        "attempt": result.attempt,
        "returns": result.returns,
        "began": result.seconds_since_start(),
        "ago": result.seconds_ago(),
    }
    for name in ("error", "output", "warnings", "log"):
        if text := getattr(result, name):
            row[name] = text
    if result.progress:
        row["progress_done"], row["progress_total"] = result.progress
    if result.tags:
        row["tag_keys"] = [tag.key for tag in result.tags]
        row["tag_values"] = [tag.value for tag in result.tags]
    return row
