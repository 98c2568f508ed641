"""Which job a report is about. A caller may give one Celery id to any number of tasks."""

from collections.abc import Sequence

from jobs.codec.encoding import decode
from jobs.core.limit import digest
from jobs.errors import UndecryptableData
from jobs.integrations.celery.store.reports import Description, Report
from jobs.integrations.celery.store.rows import LockedTask
from jobs.models import CeleryTask
from jobs.store.statements import Rows


def find_task(report: Report, candidates: Sequence[LockedTask]) -> LockedTask | None:
    """The report's task among those that have its id, which come oldest first."""
    run = getattr(report, "run", None)
    for task in candidates:
        if report.publication and task.publication == report.publication:
            return task
        if run and task.find(run):
            return task
    # A publisher without the integration does not mark its messages.
    unmarked = [task for task in candidates[::-1] if not (task.publication and report.publication)]
    return _find_by_message(report.describe(), unmarked) if unmarked and report.describe else None


def is_of_erased(report: Report, erased: Rows) -> bool:
    """``erased`` is what ``statements.read_erased`` found."""
    return any(
        task == digest(report.ref.task_id)
        and (publication == report.publication or not (publication and report.publication))
        for task, publication, _ in erased
    )


def _find_by_message(message: Description, candidates: list[LockedTask]) -> LockedTask | None:
    namesake = None
    for task in candidates:
        wire_name, payload, obstacle = _message_of(task)
        if wire_name != message.wire_name:
            continue
        if _are_equal(payload, message.payload):
            return task
        # A retry may change its arguments, and those of a pickle are only described.
        if message.is_retry or (obstacle and message.obstacle):
            namesake = namesake or task
    return namesake


def _message_of(task: LockedTask) -> tuple[str, str, str | None]:
    if new := task.description:
        return new.wire_name, new.payload, new.obstacle
    stored = CeleryTask.objects.values_list("job__wire_name", "job___payload", "obstacle")
    return stored.get(id=task.id)


def _are_equal(stored: str, given: str) -> bool:
    try:
        return bool(decode(stored) == decode(given))
    except UndecryptableData:
        # This process lacks the publisher's key. An id is far more often new than reused.
        return True
