"""The rows of the job list. In a template, fifty of them took a third of the page's time.

All text from a job or a link goes through ``escape``.
"""

from collections.abc import Sequence
from datetime import datetime
from functools import cache
from html import escape

from django.utils import timezone
from django.utils.safestring import SafeString

from jobs.dashboard import formatting
from jobs.dashboard.components import markup
from jobs.dashboard.links import Link
from jobs.encoding import class_name
from jobs.monitor.snapshots import JobSnapshot
from jobs.query import JobPhase, JobState


def status_of(job: JobSnapshot, now: datetime) -> str:
    """The job's state; for a scheduled job, its phase."""
    if job.state is not JobState.SCHEDULED:
        return job.state
    if job.retrying:
        return JobPhase.RETRYING
    return JobPhase.DUE if job.due_at <= now else JobPhase.LATER


def draw_rows(
    jobs: Sequence[JobSnapshot], link: Link, *, tickable: bool, may_requeue: bool
) -> SafeString:
    now, pills, path = timezone.now(), markup.Pills(link), escape(link.path)

    @cache
    def queue(name: str) -> str:
        href = escape(str(link.set(queue=name)))
        return f'<a class="queue cut" href="{href}" title="Queue">{escape(name)}</a>'

    @cache
    def error(name: str) -> str:
        href, short = escape(str(link.set(error_type=name))), escape(class_name(name))
        return f'<a class="error cut" href="{href}" title="{escape(name)}">{short}</a>'

    def row(job: JobSnapshot) -> str:
        url, moment = f"{path}{job.id}/", job.finished_at or job.due_at
        requeueable = may_requeue and job.state in (JobState.DEAD_LETTERED, JobState.CANCELLED)
        return f"""<li id="job-{job.id}" class="row">
{_tick_box(job) if tickable else ""}
{markup.badge(status_of(job, now))}
<a class="name cut" href="{url}">{escape(job.wire_name)} <span class="muted">#{job.id}</span></a>
{queue(job.queue)}
<span class="attempts number" title="Attempts made, of those allowed">{_attempts(job)}</span>
{markup.time(moment, formatting.relative(moment, now))}
{_pills(pills.fold(job.tags), url)}{error(job.error_type) if job.error_type else ""}
{_requeue_button(job, url) if requeueable else ""}
</li>"""

    return SafeString("".join(map(row, jobs)))


def _attempts(job: JobSnapshot) -> str:
    """Attempts made, out of the most that there can be. A requeue raises both."""
    left = 0 if job.state is JobState.DEAD_LETTERED else job.budget
    unspent = job.state is JobState.RUNNING or job.state is JobState.SUCCEEDED
    return f"{job.attempts}/{max(job.attempts + left - unspent, job.attempts, job.max_attempts)}"


def _tick_box(job: JobSnapshot) -> str:
    value = f"{job.id}:{job.attempts}"
    return f'<input type="checkbox" name="job" value="{value}" aria-label="Tick job {job.id}">'


def _pills(pills: markup.FoldedPills, url: str) -> str:
    if not pills.more:
        return f'<div class="pills">{pills.shown}</div>'
    rest = f'<a class="link" href="{url}">and {pills.left_out:,} more</a>' if pills.left_out else ""
    return (
        f'<div class="pills">{pills.shown} <details class="fold">'
        f'<summary aria-label="+{pills.more} more tags">+{pills.more}</summary>'
        f'<div class="pills">{pills.folded}{rest}</div></details></div>'
    )


def _requeue_button(job: JobSnapshot, url: str) -> str:
    return (
        f'<button class="button small" formaction="{url}requeue/?attempt={job.attempts}" '
        f'aria-label="Requeue job {job.id}">Requeue</button>'
    )
