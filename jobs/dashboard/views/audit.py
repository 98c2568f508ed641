"""Who did what."""

from collections.abc import Iterable
from dataclasses import dataclass

from django.http import HttpRequest, HttpResponse

from jobs import monitor
from jobs.dashboard.access import bad_filter, page, require
from jobs.dashboard.components.filter_bar import Chip, chips
from jobs.dashboard.layout import panel, render
from jobs.dashboard.links import Link
from jobs.filters.filterset import job_id
from jobs.monitor.audit import AuditEntry

PAGE_SIZE = 50
SHOWN_JOBS = 5
PARAMETERS = ("actor", "action", "job", "before")

DEEDS = {
    "requeue": "requeued",
    "cancel": "cancelled",
    "run_now": "brought forward",
    "pause_queue": "paused",
    "resume_queue": "resumed",
    "view_sensitive_data": "viewed sensitive data",
    "redact_tags": "redacted tags",
}


@dataclass(frozen=True, slots=True)
class Line:
    entry: AuditEntry
    deed: str
    chips: list[Chip]
    job_ids: list[int]
    actor_link: Link
    action_link: Link


def lines(entries: Iterable[AuditEntry], link: Link | None = None) -> list[Line]:
    link = link or Link.to("audit")
    return [
        Line(
            entry=entry,
            deed=DEEDS.get(entry.action, entry.action),
            chips=chips(Link.of_query("jobs", entry.query)) if entry.query else [],
            job_ids=entry.job_ids[:SHOWN_JOBS],
            actor_link=link.set(actor=entry.actor),
            action_link=link.set(action=entry.action),
        )
        for entry in entries
    ]


@page
def audit_log(request: HttpRequest) -> HttpResponse:
    require(request, "view_audit")
    # The form sends its empty inputs too, and pages write an id as #88213.
    given = {name: text.strip() for name, text in request.GET.dict().items()}
    given = {name: text for name, text in given.items() if text or name not in PARAMETERS}
    if unknown := given.keys() - PARAMETERS:
        raise bad_filter([f"The log takes {', '.join(PARAMETERS)}; not {', '.join(unknown)}."])
    actor, deed = given.get("actor"), given.get("action")
    if deed not in (None, *DEEDS):
        raise bad_filter([f"action is one of {', '.join(DEEDS)}."])
    try:
        job, before = (
            job_id(given[name].removeprefix("#")) if name in given else None
            for name in ("job", "before")
        )
        found = panel(
            lambda: monitor.list_audit(
                job_id=job, actor=actor, action=deed, before=before, limit=PAGE_SIZE + 1
            )
        )
    except ValueError as error:
        raise bad_filter([error]) from None
    link = Link.to("audit").set(actor=actor, action=deed, job=job)
    context = {
        "section": "audit",
        "live": True,
        "link": link,
        "given": given,
        "deeds": DEEDS,
        "chips": chips(link),
        "lines": None if found is None else lines(found[:PAGE_SIZE], link),
        "paged": before is not None,
        "older": link.set(before=found[-2].id) if found and len(found) > PAGE_SIZE else None,
    }
    return render(request, "audit", context)
