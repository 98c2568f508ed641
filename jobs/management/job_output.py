"""What ``backwave_jobs`` prints about jobs, as JSON and as text. None of it is sensitive."""

from collections.abc import Sequence
from dataclasses import astuple
from datetime import datetime, timedelta

from django.utils import timezone

from jobs.core.wording import quote_if_needed, tag_text
from jobs.endpoints.shapes import as_data
from jobs.filters.cursors import ListOrder
from jobs.management.filter_options import describe_query
from jobs.management.terminal import table
from jobs.monitor.audit import AuditEntry
from jobs.monitor.longest_wait import is_waiting
from jobs.monitor.values import AttemptSnapshot, JobSnapshot, Timings


def jobs_text(jobs: Sequence[JobSnapshot], order: ListOrder) -> str:
    by_wait, now = order is ListOrder.LONGEST_WAIT, timezone.now()
    header = [
        "WAIT MS" if by_wait else "RUN MS",
        "ID",
        "STATE",
        "TYPE",
        "QUEUE",
        "ATTEMPTS",
        "ENQUEUED",
        "ERROR",
        "TAGS",
    ]
    rows = (
        [
            _wait_ms(j, now) if by_wait else j.run_ms,
            j.id,
            j.state,
            j.wire_name,
            j.queue,
            j.attempts,
            j.enqueued_at,
            j.error_type,
            _tags(j),
        ]
        for j in jobs
    )
    first = 1 if order is ListOrder.NEWEST else 0
    return table(header[first:], (row[first:] for row in rows)) if jobs else "No jobs match."


def _wait_ms(job: JobSnapshot, now: datetime) -> int | None:
    return (now - job.due_at) // timedelta(milliseconds=1) if is_waiting(job, now) else job.wait_ms


def timings_text(total: Timings, values: Sequence[Timings]) -> str:
    def row(timings: Timings) -> list[object]:
        value = "(all)" if timings.value is None else quote_if_needed(timings.value)
        return [timings.jobs, timings.worker_ms, *astuple(timings.run), timings.wait.p95, value]

    header = ["JOBS", "WORKER MS", "P50 MS", "P95 MS", "P99 MS", "MAX MS", "WAIT P95 MS", "VALUE"]
    return table(header, map(row, [total, *values])) if total.jobs else "No matching job has run."


def job_text(
    job: JobSnapshot, history: Sequence[AttemptSnapshot], log: Sequence[AuditEntry], errors: str
) -> str:
    facts = as_data(job) | {"tags": _tags(job), "progress": _progress(job)}
    parts = [table([], ([name.replace("_", " "), value] for name, value in facts.items()))]
    if history:
        header = ["ATTEMPT", "OUTCOME", "STARTED", "FINISHED", "WORKER", "ERROR", "WARNINGS"]
        parts.append(table(header, map(_attempt_row, history)))
    if log:
        rows = (
            [e.at, e.actor, _action(e), e.query and describe_query(e.query), e.reason or None]
            for e in log
        )
        parts.append(table(["WHEN", "ACTOR", "ACTION", "FILTER", "REASON"], rows))
    parts.append(errors or "Error text and logs are hidden. --errors prints them.")
    parts.append("Payload and output are hidden. The dashboard shows them with a permission.")
    return "\n\n".join(parts)


def _action(entry: AuditEntry) -> str:
    asked = entry.asked_to_stop
    return f"{entry.action} (asked {asked:,} to stop)" if asked else entry.action


def _attempt_row(attempt: AttemptSnapshot) -> list[object]:
    return [
        attempt.number,
        attempt.outcome or "running",
        attempt.started_at,
        attempt.finished_at,
        attempt.worker,
        attempt.error_type,
        " ".join(attempt.warnings) or None,
    ]


def _progress(job: JobSnapshot) -> str | None:
    return job.progress and " of ".join(f"{n:,}" for n in job.progress if n is not None)


def _tags(job: JobSnapshot) -> str | None:
    return " ".join(map(tag_text, job.tags)) or None
