"""The audit log page."""

from collections.abc import Iterable
from dataclasses import dataclass

from django.http import HttpRequest, HttpResponse

from jobs import monitor
from jobs.core.actions import Action
from jobs.dashboard.access import bad_filter, page, require_permission
from jobs.dashboard.components.filter_bar import Chip, chips
from jobs.dashboard.layout import panel, render
from jobs.dashboard.links import Link, route
from jobs.filters.cursors import job_id
from jobs.monitor.audit import FAILURE_ACTIONS, AuditEntry

PAGE_SIZE = 50
SHOWN_JOBS = 5
PARAMETERS = ("actor", "exact_actor", "action", "job", "before")

ACTION_LABELS = {
    "requeue": "requeued",
    "requeue_edited": "edited and requeued",
    "cancel": "cancelled",
    "erase": "erased",
    "search": "searched",
    "run_now": "brought forward",
    "cancel_batch": "cancelled a batch",
    "continue_batch": "continued a batch",
    "pause_queue": "paused",
    "resume_queue": "resumed",
    "pause_type": "paused a job type",
    "resume_type": "resumed a job type",
    "pause_key": "paused a fair key",
    "resume_key": "resumed a fair key",
    "pause_schedule": "paused a schedule",
    "resume_schedule": "resumed a schedule",
    "run_schedule": "ran a schedule",
    "resolve_failure": "resolved",
    "mute_failure": "muted",
    "reopen_failure": "reopened",
    "save_view": "saved a view",
    "rename_view": "renamed a view",
    "delete_view": "deleted a view",
    "save_alert": "saved an alert",
    "silence_alert": "silenced an alert",
    "unsilence_alert": "ended a silence",
    "delete_alert": "deleted an alert",
    "test_channel": "tested a channel",
    "discard_message": "discarded a message",
    "view_sensitive_data": "viewed sensitive data",
    "view_errors": "viewed error text",
    "redact_tags": "redacted tags",
}


@dataclass(frozen=True, slots=True)
class AuditRow:
    entry: AuditEntry
    action_label: str
    job_label: str
    """What it did, in words for the page of one of its jobs, or of its failure."""
    chips: list[Chip]
    job_ids: list[int]
    actor_link: Link
    action_link: Link
    jobs_link: Link
    result_link: str | None


def audit_rows(entries: Iterable[AuditEntry], link: Link | None = None) -> list[AuditRow]:
    link = link or Link.to("audit")
    return [
        AuditRow(
            entry=entry,
            action_label=_label(entry, ""),
            job_label=_label(entry, " it"),
            chips=chips(Link.of_query("jobs", entry.query)) if entry.query else [],
            job_ids=entry.job_ids[:SHOWN_JOBS],
            actor_link=link.set(actor=None, exact_actor=entry.actor),
            action_link=link.set(action=entry.action),
            jobs_link=Link.to("jobs").set(action_id=entry.id),
            result_link=route("bulk", entry.bulk_id) if entry.bulk_id else None,
        )
        for entry in entries
    ]


def _label(entry: AuditEntry, pronoun: str) -> str:
    label = ACTION_LABELS.get(entry.action, entry.action)
    if entry.asked_to_stop and entry.action != Action.ERASE:
        asked = f"asked{pronoun} to stop"
        return asked if entry.asked_to_stop == entry.moved else f"{label}{pronoun} or {asked}"
    if entry.action not in (*Action, *FAILURE_ACTIONS.values()):
        return label
    verb, space, particle = label.partition(" ")
    return f"{verb}{pronoun}{space}{particle}"


@page
def audit_log(request: HttpRequest) -> HttpResponse:
    require_permission(request, "view_audit")
    # The form sends its empty inputs too, and pages write an id as #88213.
    given = {name: text.strip() for name, text in request.GET.dict().items()}
    given = {name: text for name, text in given.items() if text or name not in PARAMETERS}
    if unknown := given.keys() - PARAMETERS:
        raise bad_filter([f"The log takes {', '.join(PARAMETERS)}; not {', '.join(unknown)}."])
    actor, exact, action = (given.get(name) for name in ("actor", "exact_actor", "action"))
    if action not in (None, *ACTION_LABELS):
        raise bad_filter([f"action is one of {', '.join(ACTION_LABELS)}."])
    try:
        job, before = (
            job_id(given[name].removeprefix("#")) if name in given else None
            for name in ("job", "before")
        )
        found = panel(
            lambda: monitor.list_audit(
                job_id=job,
                actor=exact,
                actor_contains=actor,
                action=action,
                before=before,
                limit=PAGE_SIZE + 1,
            )
        )
    except ValueError as error:
        raise bad_filter([error]) from None
    link = Link.to("audit").set(actor=actor, exact_actor=exact, action=action, job=job)
    context = {
        "section": "audit",
        "live": True,
        "link": link,
        "given": given,
        "action_labels": ACTION_LABELS,
        "chips": chips(link),
        "rows": None if found is None else audit_rows(found[:PAGE_SIZE], link),
        "paged": before is not None,
        "older": link.set(before=found[-2].id) if found and len(found) > PAGE_SIZE else None,
    }
    return render(request, "audit", context)
