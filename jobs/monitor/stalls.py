"""Why a job is not getting on as its state suggests."""

from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum

from pyroaring import BitMap64

from jobs import db
from jobs.core.scope import unscoped
from jobs.core.states import Engine, JobState
from jobs.db import reading, sql
from jobs.monitor.pauses import list_pauses, pauses_of
from jobs.monitor.values import JobSnapshot


class Stall(StrEnum):
    PAUSED = "paused"
    """The job is due, and its queue, its type or its fair key is paused."""
    UNRESPONSIVE = "unresponsive"
    """The job is running, and its worker has stopped reporting. Nothing has recovered it yet."""


def find_stalls(jobs: Sequence[JobSnapshot]) -> dict[int, Stall]:
    """The stalled among these jobs, by id, in at most two queries."""
    running = [job.id for job in jobs if job.state is JobState.RUNNING]
    scheduled = [j for j in jobs if j.state is JobState.SCHEDULED and j.engine is Engine.BACKWAVE]
    if not (running or scheduled):
        return {}
    with reading.snapshot() as snapshot, unscoped():
        paused = list_pauses() if scheduled else []
        waiting = [j.id for j in scheduled if pauses_of(j, paused) and j.due_at <= snapshot.now]
        silent = _unresponsive(running, snapshot.now) if running else []
    return dict.fromkeys(waiting, Stall.PAUSED) | dict.fromkeys(silent, Stall.UNRESPONSIVE)


def _unresponsive(ids: list[int], now: datetime) -> list[int]:
    """A worker's own heartbeat decides. One with no row, such as Celery's, has only the lease."""
    rows = sql.fetch(
        f"""SELECT job.id FROM backwave_job AS job
        JOIN backwave_attempt ON job_id = job.id AND number = attempts AND outcome IS NULL
        LEFT JOIN backwave_worker ON name = worker
        WHERE {sql.among_ids("job.id", BitMap64(ids))}
            AND (expires_at <= %s OR name IS NULL AND job.lease_expires_at < %s)""",
        [db.connection().ops.adapt_datetimefield_value(now)] * 2,
    )
    return [id for (id,) in rows]
