"""Requeue, cancel, run now and erase: of one job, of a list of ids, or of all that match."""

from datetime import timedelta
from typing import Annotated, Any

from msgspec import Meta

from jobs import monitor, operations
from jobs.core.query import JobQuery
from jobs.endpoints.calling import BadRequest, Changed, Id, Reason, endpoint, found
from jobs.operations.targets import MAX_SPREAD
from jobs.operations.values import ActionResult

Ids = Annotated[list[Id], Meta(max_length=10_000, description="In place of a filter.")]
Everything = Annotated[bool, Meta(description="Allows an empty filter.")]
Spread = Annotated[
    int, Meta(ge=0, le=int(MAX_SPREAD.total_seconds()), description="Seconds to spread them over.")
]

_NO_IDS: Any = None


def _declare(name: str, permission: str, for_one: str, for_many: str) -> None:
    operation, path = getattr(operations, name), name.replace("_", "-")

    def one(user: Any, id: int, *, reason: Reason = "") -> ActionResult:
        job = found(monitor.get_job(id), "job")
        result: ActionResult = operation([job.id], actor=user, reason=reason)
        return result

    def many(
        user: Any,
        query: JobQuery,
        *,
        reason: Reason = "",
        ids: Ids = _NO_IDS,
        everything: Everything = False,
    ) -> ActionResult:
        target = _target(query, ids, everything)
        result: ActionResult = operation(target, actor=user, reason=reason, everything=everything)
        return result

    one.__name__, one.__doc__ = f"{name}_job", for_one
    many.__name__, many.__doc__ = f"{name}_jobs", for_many
    endpoint(f"POST jobs/{{id}}/{path}/", permission)(one)
    if for_many:
        endpoint(f"POST jobs/{path}/", permission)(many)


def _target(query: JobQuery, ids: list[int], everything: bool) -> JobQuery | list[int]:
    if ids is not _NO_IDS and (everything or not query.is_empty):
        raise BadRequest({"ids": "Give either ids, or a filter, or everything."})
    if ids is _NO_IDS and query.is_empty and not everything:
        raise BadRequest({"everything": "Without ids or a filter, this must be true."})
    return query if ids is _NO_IDS else ids


_declare("requeue", "requeue_job", "Give a finished job a fresh budget.", "")
_declare(
    "cancel",
    "cancel_job",
    "Cancel a scheduled job, dismiss a dead letter, or ask a running job to stop.",
    "Cancel the jobs with these ids, or the unfinished jobs and dead letters that match.",
)
_declare(
    "run_now",
    "requeue_job",
    "Make a scheduled job due.",
    "Make the jobs with these ids due, or the scheduled jobs that match.",
)
_declare(
    "erase",
    "erase_job",
    "Delete a job in any state, with all that is stored of it. It cannot be undone.",
    "Erase the jobs with these ids, or all that match. It cannot be undone.",
)


@endpoint("POST jobs/requeue/", "requeue_job")
def requeue_jobs(
    user: Any,
    query: JobQuery,
    *,
    reason: Reason = "",
    ids: Ids = _NO_IDS,
    everything: Everything = False,
    spread: Spread = 0,
) -> ActionResult:
    """Requeue the jobs with these ids, or the dead-lettered and cancelled jobs that match."""
    target, over = _target(query, ids, everything), timedelta(seconds=spread)
    return operations.requeue(target, actor=user, reason=reason, everything=everything, spread=over)


@endpoint("POST jobs/{id}/edit/", "edit_job", "view_sensitive_data")
def edit_job(
    user: Any, id: int, *, args: list[Any], kwargs: dict[str, Any], reason: Reason = ""
) -> Changed:
    """Give a dead letter these arguments, and requeue it."""
    job = found(monitor.get_job(id), "job")
    operations.requeue_edited(job.id, args=args, kwargs=kwargs, actor=user, reason=reason)
    return Changed(changed=True)
