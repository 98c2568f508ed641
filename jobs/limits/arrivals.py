"""Holding new jobs as they are enqueued, so that no worker has to move a backlog aside."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from jobs import db
from jobs.limits.statements import COUNT_AHEAD
from jobs.store import get_store
from jobs.store.prepared import PreparedJob

# Jobs ahead are counted up to here. Under a wider limit, workers hold the jobs that must wait.
MAX_COUNTED = 1000


def hold_arrivals(jobs: Sequence[PreparedJob]) -> Sequence[PreparedJob]:
    """Hold each job that is due, if running ones and those ahead in its lane fill the limit."""
    if not any(job.limited for job in jobs):
        return jobs
    now, arrivals, lanes = db.now(), list(jobs), defaultdict(list)
    for position, job in enumerate(jobs):
        if job.limited and not job.debounce and job.due_at(now) <= now:
            lanes[job.limited, job.queue, job.order.lane].append(position)
    items = [
        {"place": place, "key": key, "queue": queue, "lane": lane}
        | {"room": min(limit.room(), MAX_COUNTED)}
        for place, ((key, limit), queue, lane) in enumerate(lanes)
    ]
    in_order = [*lanes.items()]
    for place, ahead, held in get_store().run(COUNT_AHEAD.each(items))[0]:
        (limited, *_), positions = in_order[place]
        for position in positions[0 if held else max(limited.limit.room() - ahead, 0) :]:
            arrivals[position] = replace(jobs[position], held=True)
    return arrivals
