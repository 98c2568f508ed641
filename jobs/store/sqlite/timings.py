"""An attempt's run time and wait, which its job keeps a copy of."""

from collections.abc import Collection

from jobs.core.fields import LONGEST_MS
from jobs.store.sqlite.session import Cursor


def _milliseconds(start: str, end: str) -> str:
    """Times are text, whose microseconds strftime would round."""
    seconds = f"strftime('%%s', substr({end}, 1, 19)) - strftime('%%s', substr({start}, 1, 19))"
    microseconds = f"({seconds}) * 1000000 + substr({end}, 21) - substr({start}, 21)"
    return f"min(max(({microseconds}) / 1000, 0), {LONGEST_MS})"


# The attempts of job "id" that count. A lost or released one leaves the due time as it was, so a
# wait starts no earlier than the end of the attempt before.
_DURATIONS = f"""(
    SELECT number, {_milliseconds("started_at", "finished_at")} AS run_ms,
        {_milliseconds("since", "started_at")} AS wait_ms
    FROM (
        SELECT number, started_at, finished_at, max(due_at, coalesce((
            SELECT finished_at FROM backwave_attempt
            WHERE job_id = %(id)s AND number = attempt.number - 1), '')) AS since
        FROM backwave_attempt attempt
        WHERE job_id = %(id)s AND outcome NOT IN ('lost', 'released')))"""

# Takes account of one more attempt.
ADD_ATTEMPT = f"""
UPDATE backwave_job SET run_ms = timed.run_ms, wait_ms = timed.wait_ms,
    worker_ms = min(coalesce(worker_ms, 0) + timed.run_ms, {LONGEST_MS})
FROM {_DURATIONS} AS timed WHERE id = %(id)s AND number = %(number)s
"""

# Beside a single max(), other columns come from the row that has it.
TIME_JOB = f"""
UPDATE backwave_job SET
    release = (
        SELECT release FROM backwave_attempt WHERE job_id = %(id)s ORDER BY number DESC LIMIT 1),
    (run_ms, wait_ms, worker_ms) = (
        SELECT run_ms, wait_ms, worker_ms FROM (
            SELECT max(number), run_ms, wait_ms, min(sum(run_ms), {LONGEST_MS}) AS worker_ms
            FROM {_DURATIONS}))
WHERE id = %(id)s
"""


def time_jobs(ids: Collection[int]) -> None:
    Cursor().write(TIME_JOB, [{"id": id} for id in ids])
