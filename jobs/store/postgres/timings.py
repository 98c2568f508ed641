"""An attempt's run time and wait, which its job keeps a copy of."""

from collections.abc import Collection

from jobs.core.fields import LONGEST_MS
from jobs.store.postgres.session import Query, fetch

# Two columns for the row named "attempt", both NULL if it does not count. A lost or released
# attempt leaves the due time as it was, so a wait starts no earlier than the end of the attempt
# before. A due time can be infinite, and PostgreSQL subtracts such a time only as a number.
DURATIONS = f"""
    CASE WHEN attempt.outcome NOT IN ('lost', 'released') THEN least(greatest(floor(
        extract(epoch FROM attempt.finished_at - attempt.started_at) * 1000
    ), 0), {LONGEST_MS})::bigint END AS run_ms,
    CASE WHEN attempt.outcome NOT IN ('lost', 'released') THEN least(greatest(floor((
        extract(epoch FROM attempt.started_at) - extract(epoch FROM greatest(attempt.due_at, (
            SELECT finished_at FROM backwave_attempt earlier WHERE attempt.number > 1
                AND earlier.job_id = attempt.job_id AND earlier.number = attempt.number - 1)))
    ) * 1000), 0), {LONGEST_MS})::bigint END AS wait_ms"""

TIME_JOBS = f"""
UPDATE backwave_job job SET (run_ms, wait_ms, worker_ms, release) = (
    SELECT (array_agg(run_ms ORDER BY number DESC) FILTER (WHERE run_ms IS NOT NULL))[1],
        (array_agg(wait_ms ORDER BY number DESC) FILTER (WHERE run_ms IS NOT NULL))[1],
        CASE WHEN count(run_ms) > 0 THEN least(sum(run_ms), {LONGEST_MS}) END,
        (array_agg(release ORDER BY number DESC))[1]
    FROM (
        SELECT number, release, {DURATIONS} FROM backwave_attempt attempt WHERE job_id = job.id
    ) timed)
WHERE id = ANY (%(ids)s::bigint[])
"""


def time_jobs(ids: Collection[int]) -> None:
    if ids:
        fetch(Query(TIME_JOBS, {"ids": list(ids)}))
