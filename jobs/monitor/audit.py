"""Reading the audit log."""

from dataclasses import dataclass, fields
from datetime import datetime

from django.db.models import QuerySet

from jobs.core.field_types import MAX_JOB_ID
from jobs.core.query import JobQuery, checked_fingerprint
from jobs.core.scope import unscoped
from jobs.core.states import FailureStatus
from jobs.core.tags import checked_text
from jobs.models import Audit, Bulk
from jobs.models.operations import load_query
from jobs.monitor.listing import MAX_LIMIT, checked_id

FAILURE_ACTIONS = {
    FailureStatus.RESOLVED: "resolve_failure",
    FailureStatus.MUTED: "mute_failure",
    FailureStatus.OPEN: "reopen_failure",
}
"""The action that gives a failure each status."""
REQUEUE_EDITED = "requeue_edited"


@dataclass(frozen=True, slots=True)
class AuditEntry:
    id: int
    """``JobQuery(action_id=id)`` selects the jobs that it moved."""
    at: datetime
    actor: str
    action: str
    """The name of the operation, such as requeue, or else view_sensitive_data or redact_tags."""
    reason: str
    query: JobQuery | None
    job_ids: list[int]
    """The first few jobs that it touched."""
    queue: str | None
    moved: int
    skipped: int
    bulk_id: int | None
    detail: str
    asked_to_stop: int = 0
    """Of the moved jobs, those that a cancel found running. They may still succeed."""
    fingerprint: str | None = None
    """The failure that was resolved, muted or reopened."""


def list_audit(
    *,
    job_id: int | None = None,
    actor: str | None = None,
    action: str | None = None,
    limit: int = 50,
    before: int | None = None,
    actor_contains: str | None = None,
    fingerprint: str | None = None,
) -> list[AuditEntry]:
    """Up to ``limit`` entries, newest first, from below the entry id ``before``."""
    if type(limit) is not int or not 1 <= limit <= MAX_LIMIT:
        raise ValueError(f"limit must be a whole number from 1 to {MAX_LIMIT:,}.")
    entries = Audit.objects.order_by("-id")
    if job_id is not None:
        if not 0 < checked_id(job_id) <= MAX_JOB_ID:
            return []
        entries = entries.filter(jobs__job_id=job_id)
    for name, text in {"actor": actor, "action": action}.items():
        if text is not None:
            entries = entries.filter(**{name: checked_text(text, name, 300, ValueError)})
    if fingerprint is not None:
        # The actions are named so that their index is used.
        entries = entries.filter(
            fingerprint=checked_fingerprint(fingerprint), action__in=FAILURE_ACTIONS.values()
        )
    if actor_contains is not None:
        entries = entries.filter(actor__in=_actors_containing(actor_contains))
    if before is not None:
        entries = entries.filter(id__lt=before)
    return _loaded(entries[:limit])


def get_bulk_entry(bulk_id: int) -> AuditEntry | None:
    """The entry of a bulk action, which has one once it is confirmed with any jobs."""
    if not Bulk.objects.filter(id=bulk_id).exists():
        return None
    with unscoped():
        return next(iter(_loaded(Audit.objects.filter(bulk_id=bulk_id))), None)


def _actors_containing(text: str) -> list[str]:
    """In Python, because both databases would ignore the case of ASCII letters only."""
    part = checked_text(text, "actor", 300, ValueError).casefold()
    actors = Audit.objects.values_list("actor", flat=True).distinct()
    return [actor for actor in actors if part in actor.casefold()]


def _loaded(entries: QuerySet[Audit]) -> list[AuditEntry]:
    rows = entries.values(*(field.name for field in fields(AuditEntry)))
    for row in rows:
        row.update(query=load_query(row["query"]), asked_to_stop=row["asked_to_stop"] or 0)
    return [AuditEntry(**row) for row in rows]
