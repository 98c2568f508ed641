"""The rows of ``parts/queue_table.html``, with the queues in trouble first."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from jobs import monitor
from jobs.core.states import JobPhase, JobState
from jobs.dashboard.links import Link
from jobs.monitor.backlog import get_trends
from jobs.monitor.values import QueueSnapshot

# Shorter waits come and go, and would reorder the table at every refresh.
LONG_WAIT = timedelta(minutes=1)
OVERVIEW_ROWS = 10


def queues_by_trouble() -> list[QueueSnapshot]:
    """Those with no worker, then paused ones, then long waits, then busy ones, then idle ones."""
    now = monitor.now()

    def order(queue: QueueSnapshot) -> tuple[bool, bool, datetime, bool]:
        waiting_since = min(queue.oldest_due_at or now, now - LONG_WAIT)
        is_busy = any((queue.due, queue.retrying, queue.held, queue.running, queue.finished))
        lacks_worker = is_abandoned(queue) or queue.celery_unserved
        return not lacks_worker, not queue.paused_at, waiting_since, not is_busy

    return sorted(monitor.list_queues(), key=order)


def is_abandoned(queue: QueueSnapshot) -> bool:
    """Whether our own jobs wait only for want of a worker."""
    return queue.unserved and not queue.paused_at


def queue_rows(queues: Sequence[QueueSnapshot]) -> list[dict[str, Any]]:
    rows, jobs, trends = [], Link.to("jobs"), get_trends(queues)
    for queue in queues:
        link = jobs.set(queue=queue.name)
        depths = [(phase, getattr(queue, phase), link.set(phase=phase)) for phase in JobPhase]
        rows.append(
            {
                "queue": queue,
                "link": link,
                "trend": trends.get(queue.name),
                "waiting_link": link.set(state=JobState.SCHEDULED).longest_wait_first(),
                "depths": [*depths, ("running", queue.running, link.set(state=JobState.RUNNING))],
                "finished_link": link.set(finished_since=queue.finished_since),
            }
        )
    return rows


def overview_queues() -> dict[str, Any]:
    queues = queues_by_trouble()
    return {"rows": queue_rows(queues[:OVERVIEW_ROWS]), "more": len(queues[OVERVIEW_ROWS:])}
