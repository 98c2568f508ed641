"""Holding new jobs as they are enqueued, so that no worker has to move a backlog aside."""

from collections.abc import Sequence
from dataclasses import replace

from jobs import db
from jobs.limits.statements import COUNT_AHEAD
from jobs.store import get_store
from jobs.store.prepared import PreparedJob

# Jobs ahead are counted up to here. Under a wider limit, workers hold the jobs that must wait.
MAX_COUNTED = 1000


def hold_arrivals(jobs: Sequence[PreparedJob]) -> Sequence[PreparedJob]:
    """Hold each job that is due, if earlier jobs of its key already fill the limit."""
    limits = dict(job.limited for job in jobs if job.limited)
    if not limits:
        return jobs
    rooms = {key: limit.room() for key, limit in limits.items()}
    keys = [{"key": key, "room": min(room, MAX_COUNTED)} for key, room in rooms.items()]
    (counts,) = get_store().run(COUNT_AHEAD.each(keys))
    for key, ahead, any_held in counts:
        rooms[key] = 0 if any_held else rooms[key] - ahead
    now, arrivals = db.now(), list(jobs)
    for position, job in enumerate(jobs):
        if job.limited and job.due_at(now) <= now:
            rooms[job.limited.key] -= 1
            if rooms[job.limited.key] < 0:
                arrivals[position] = replace(job, held=True)
    return arrivals
