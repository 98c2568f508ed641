"""Error messages on pages: in a job's row, and as the groups that a failure splits into."""

from collections.abc import Sequence
from typing import Any

from django.http import HttpRequest
from pyroaring import BitMap64

from jobs.core.actions import Action
from jobs.dashboard.access import has_permission
from jobs.dashboard.components.job_set import JobSet
from jobs.dashboard.links import Link
from jobs.monitor.messages.reads import read_messages, scan_messages
from jobs.monitor.values import JobSnapshot
from jobs.operations.searching import keep_groups

SHOWN_GROUPS = 10


def messages_of(request: HttpRequest, jobs: Sequence[JobSnapshot]) -> dict[int, str]:
    """By id, if the user may see them. The caller audits that."""
    failed = BitMap64([job.id for job in jobs if job.error_type])
    return dict(read_messages(failed)) if has_permission(request, "view_errors") else {}


def message_groups(request: HttpRequest, dead: JobSet, here: Link) -> dict[str, Any]:
    """It scans, and stores each group as a search, so that its links keep their meaning."""
    groups = scan_messages(dead.query)
    shown = [(group.text, group.ids) for group in groups[:SHOWN_GROUPS]]
    if rest := groups[SHOWN_GROUPS:]:
        others = BitMap64().union(*(group.ids for group in rest))
        shown.append((f"({len(rest):,} more messages)", others))
    total, rows = sum(group.jobs for group in groups), []
    for (text, ids), id in zip(shown, keep_groups([ids for _, ids in shown], total), strict=True):
        link = dead.link.set(search_id=id)
        rows.append(
            {
                "text": text,
                "jobs": len(ids),
                "link": link,
                "narrowed": here.set(search_id=id, fingerprint=None, split=None),
                "requeue": has_permission(request, "requeue_job")
                and link.at("prepare-all", Action.REQUEUE),
            }
        )
    return {"rows": rows, "total": total}
