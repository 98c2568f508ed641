"""The values that ``parts/job_rows.html`` shows for each job of the list."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from django.utils import timezone
from django.utils.html import escape
from django.utils.safestring import SafeString

from jobs.codec.encoding import class_name
from jobs.core.states import JobPhase, JobState
from jobs.dashboard import formatting
from jobs.dashboard.components import markup
from jobs.dashboard.components.pills import FilterPills
from jobs.dashboard.links import Link
from jobs.dashboard.selection import format_seen
from jobs.filters.cursors import ListOrder
from jobs.monitor.longest_wait import is_waiting
from jobs.monitor.stalls import Stall, find_stalls
from jobs.monitor.values import JobSnapshot


def status_of(job: JobSnapshot, now: datetime, stalls: Mapping[int, Stall]) -> str:
    """Why the job is stalled, if it is. Otherwise its state; for a scheduled job, its phase."""
    if job.id in stalls:
        return stalls[job.id]
    if job.state is not JobState.SCHEDULED:
        return job.state
    if job.held:
        return JobPhase.HELD
    if job.retrying:
        return JobPhase.RETRYING
    return JobPhase.DUE if job.due_at <= now else JobPhase.LATER


def job_rows(
    jobs: Sequence[JobSnapshot],
    link: Link,
    *,
    selectable: bool,
    may_requeue: bool,
    messages: Mapping[int, str] | None = None,
) -> list[dict[str, Any]]:
    """Their text is escaped, as the manual promises a host that overrides the template."""
    now, zone = timezone.now(), timezone.get_current_timezone()
    pills, path = FilterPills(link), escape(link.path)
    stalls = find_stalls(jobs)
    shows_wait = any(map(link.get, ("min_wait_ms", "max_wait_ms")))
    shows_wait |= link.get("first") == ListOrder.LONGEST_WAIT

    def row(job: JobSnapshot) -> dict[str, Any]:
        url, moment = f"{path}{job.id}/", job.finished_at or job.due_at
        requeueable = may_requeue and job.state in (JobState.DEAD_LETTERED, JobState.CANCELLED)
        seen = format_seen(job) if selectable or requeueable else ""
        requeue_url = f"{url}requeue/?seen={seen}"
        shown, overflow = pills.render_for_row(job.tags)
        return {
            "job": job,
            "id": SafeString(job.id),
            "url": SafeString(url),
            "wire_name": escape(job.wire_name),
            "queue": escape(job.queue),
            "checkbox_value": SafeString(f"{job.id}:{seen}") if selectable else None,
            "badge": markup.badge(status_of(job, now, stalls)),
            "queue_url": escape(link.set(queue=job.queue)),
            "attempts": SafeString(_attempts(job)),
            "run_time": SafeString(
                "" if job.run_ms is None else formatting.milliseconds(job.run_ms)
            ),
            "wait": SafeString(formatting.milliseconds(job.wait_ms))
            if shows_wait and job.wait_ms is not None
            else None,
            "waiting": SafeString(formatting.rough_duration(now - job.due_at))
            if shows_wait and is_waiting(job, now)
            else None,
            "time": markup.when(moment, now, zone),
            "progress": markup.progress(*job.progress)
            if job.progress and job.state is not JobState.SUCCEEDED
            else None,
            "pills": shown,
            "overflow": overflow,
            "error_type": escape(job.error_type or ""),
            "message": escape(messages.get(job.id, "")) if messages else "",
            "error_class": escape(class_name(job.error_type)),
            "error_url": escape(link.set(error_type=job.error_type)) if job.error_type else None,
            "requeue_url": SafeString(requeue_url) if requeueable else None,
        }

    return [row(job) for job in jobs]


def _attempts(job: JobSnapshot) -> str:
    """Attempts made, out of the most that there can be. A requeue raises both."""
    left = 0 if job.state is JobState.DEAD_LETTERED else job.budget
    unspent = job.state is JobState.RUNNING or job.state is JobState.SUCCEEDED
    return f"{job.attempts}/{max(job.attempts + left - unspent, job.attempts, job.max_attempts)}"
