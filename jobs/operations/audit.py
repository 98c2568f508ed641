"""Writing the audit log. Each function joins the transaction of the change that it records."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from jobs import db
from jobs.core.actions import Action
from jobs.core.fields import TIME_FILTERS
from jobs.core.query import JobQuery
from jobs.core.scope import unscoped
from jobs.db import sql
from jobs.models import Audit, AuditedJob
from jobs.models.operations import dump_query
from jobs.monitor.listing import checked_id
from jobs.monitor.values import SensitiveData
from jobs.operations.values import Actor, actor_name

SAMPLE_SIZE = 5
VIEW_SENSITIVE_DATA = "view_sensitive_data"
VIEW_ERRORS = "view_errors"
REPEAT_WINDOW = timedelta(minutes=10)
RECENT_PAGES = 100
OPEN_PAGE_WINDOW = timedelta(days=1)


@unscoped()
def add_entry(action: str, actor: str, jobs: Sequence[int] = (), **columns: Any) -> Audit:
    entry = Audit.objects.create(
        at=db.now(), action=action, actor=actor, job_ids=list(jobs[:SAMPLE_SIZE]), **columns
    )
    _link(entry, jobs)
    return entry


@unscoped()
def extend_entry(
    entry: Audit, jobs: Sequence[int], *, skipped: int = 0, asked_to_stop: int = 0
) -> None:
    """Add a batch to an entry. The caller makes sure that nobody else is extending it."""
    entry.moved += len(jobs)
    entry.skipped += skipped
    entry.asked_to_stop = (entry.asked_to_stop or 0) + asked_to_stop
    jobs = () if entry.action == Action.ERASE else jobs
    entry.job_ids = [*entry.job_ids, *jobs[:SAMPLE_SIZE]][:SAMPLE_SIZE]
    entry.save(using=db.alias(), update_fields=["moved", "skipped", "asked_to_stop", "job_ids"])
    _link(entry, jobs)


@unscoped()
def record_sensitive_view(job_id: int, *, actor: Actor) -> None:
    """Note that someone was shown a job's payload, output, error text or logs.

    A page that refreshes itself counts as one view, until the job has something new to show.
    """
    name = actor_name(actor)
    # Raw SQL: every refresh asks, and the ORM builds this more slowly than it is answered.
    ((ended, viewed),) = sql.fetch(
        f"""SELECT (SELECT max(finished_at) FROM backwave_attempt WHERE job_id = %(job)s), max(at)
        FROM backwave_audit AS audit JOIN backwave_auditedjob ON audit_id = audit.id
        WHERE job_id = %(job)s AND action = '{VIEW_SENSITIVE_DATA}' AND actor = %(actor)s""",
        {"job": checked_id(job_id), "actor": name},
    )
    aware, recently = sql.time_zone_setter(), db.now() - REPEAT_WINDOW
    if not viewed or aware(viewed) <= max(recently, aware(ended or recently)):
        with db.writing():
            add_entry(VIEW_SENSITIVE_DATA, name, [job_id])


def record_view(
    id: int, data: SensitiveData, parts: Collection[str], *, actor: Actor, is_refresh: bool = False
) -> None:
    """For what ``get_permitted_data`` gave."""
    if "payload" in parts:
        record_sensitive_view(id, actor=actor)
    elif data.errors or data.logs:
        record_error_view([id], actor=actor, is_refresh=is_refresh)


@unscoped()
def record_error_view(
    jobs: Collection[int],
    query: JobQuery | None = None,
    *,
    actor: Actor,
    is_refresh: bool = False,
    fingerprint: str | None = None,
) -> None:
    """Note that someone was shown these jobs' error text or logs, and no payload.

    One entry stands for a page and its filter, and each further job that it shows joins that.
    Without a ``query`` the page is that of the one job.
    """
    if not jobs:
        return
    name, window = actor_name(actor), OPEN_PAGE_WINDOW if is_refresh else REPEAT_WINDOW
    stored = query and timeless(query)
    entries = Audit.objects.filter(action=VIEW_ERRORS, actor=name, fingerprint=fingerprint)
    recent = entries.filter(at__gt=db.now() - window).order_by("-id")[:RECENT_PAGES]
    own = (e for e in recent if e.query == stored and (query or e.job_ids == [*jobs]))
    entry = next(own, None)
    known = (
        AuditedJob.objects.filter(audit=entry, job_id__in=jobs)
        if entry
        else AuditedJob.objects.none()
    )
    if new := sorted({*jobs} - {*known.values_list("job_id", flat=True)}):
        with db.writing():
            if entry:
                _link(entry, new)
            else:
                add_entry(VIEW_ERRORS, name, new, fingerprint=fingerprint, query=stored)


def timeless(query: JobQuery) -> dict[str, Any] | None:
    """The stored form without the times, since those may be relative."""
    times: dict[str, Any] = dict.fromkeys(TIME_FILTERS)
    return dump_query(replace(query, **times))


def _link(entry: Audit, jobs: Sequence[int]) -> None:
    if jobs:
        rows = ", ".join(["(%s, %s)"] * len(jobs))
        # bulk_create() would spend most of a batch's time on building model instances.
        with db.connection().cursor() as cursor:
            cursor.execute(
                f"INSERT INTO backwave_auditedjob (audit_id, job_id) VALUES {rows}"
                # A redaction meets a job twice if a running attempt adds the tag again.
                " ON CONFLICT DO NOTHING",
                [part for job_id in jobs for part in (entry.id, job_id)],
            )
