"""Holding new jobs as they are enqueued, so that no worker has to move a backlog aside."""

from collections.abc import Sequence

from jobs import db
from jobs.store.limits import postgres, sqlite
from jobs.store.postgres_session import ForEach, run_for_each
from jobs.store.prepared import PreparedJob

# Jobs ahead are counted up to here. Under a wider limit, workers hold the jobs that must wait.
MAX_COUNTED = 1000


def must_wait(jobs: Sequence[PreparedJob]) -> list[bool]:
    """For each job: whether it is due, and earlier jobs of its key already fill the limit."""
    limits = dict(job.limited for job in jobs if job.limited)
    if not limits:
        return [False] * len(jobs)
    rooms = {key: limit.room() for key, limit in limits.items()}
    keys = [{"key": key, "room": min(room, MAX_COUNTED)} for key, room in rooms.items()]
    (counts,) = run_for_each(ForEach(postgres.COUNT_AHEAD, sqlite.COUNT_AHEAD, keys))
    for key, ahead, any_held in counts:
        rooms[key] = 0 if any_held else rooms[key] - ahead
    now, held = db.now(), [False] * len(jobs)
    for position, job in enumerate(jobs):
        if job.limited and job.due_at(now) <= now:
            rooms[job.limited.key] -= 1
            held[position] = rooms[job.limited.key] < 0
    return held
