"""What ``parts/waiting.html`` says that a scheduled job waits for."""

from typing import Any

from jobs import monitor
from jobs.core.scope import current_scopes, unscoped
from jobs.core.states import Engine, JobPhase
from jobs.dashboard.components.pauses import Switch
from jobs.dashboard.links import Link
from jobs.limits.reads import get_hold
from jobs.monitor.pauses import pauses_of
from jobs.monitor.queues import is_served
from jobs.monitor.values import JobSnapshot
from jobs.monitor.waiting import find_earlier_job


def waiting_for(job: JobSnapshot) -> dict[str, Any]:
    is_ours, jobs = job.engine is Engine.BACKWAVE, Link.to("jobs")
    sees_all = not current_scopes()
    with unscoped():
        pauses = pauses_of(job, monitor.list_pauses()) if is_ours else []
    return {
        "pauses": [*map(Switch.of, pauses)],
        "hold": get_hold(job.id) if job.held and sees_all else None,
        "held_link": jobs.set(wire_name=job.wire_name, phase=JobPhase.HELD).longest_wait_first(),
        "earlier_job": find_earlier_job(job.id) if is_ours else None,
        "is_later": job.due_at > monitor.now(),
        "is_unserved": is_ours and sees_all and not is_served(job.queue),
        "due_link": jobs.set(queue=job.queue, phase=JobPhase.DUE).longest_wait_first(),
    }
