"""The selected rows of the job list, each as the page showed it: ``id:attempts:state:time``.

``selection.js`` keeps the selection from page to page. Without JavaScript, the session does.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from django.http import HttpRequest

from jobs.core.actions import Seen
from jobs.core.states import JobState
from jobs.dashboard.links import Link
from jobs.filters.cursors import job_id
from jobs.monitor.values import JobSnapshot
from jobs.operations.values import ActionRefused

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SESSION_KEY = "backwave_ticks"


def format_seen(job: JobSnapshot) -> str:
    """A checkbox's value without the id. The time is in microseconds."""
    state, attempts, time = Seen.of(job)
    return f"{attempts}:{state}:{time and (time - _EPOCH) // timedelta.resolution}"


def parse_seen(text: str) -> Seen:
    try:
        attempts, state, time = text.split(":")
        return Seen(JobState(state), job_id(attempts), _EPOCH + int(time) * timedelta.resolution)
    except (ValueError, OverflowError):
        raise _unreadable(text) from None


def read(request: HttpRequest) -> dict[int, Seen]:
    return {id: parse_seen(text.partition(":")[2]) for id, text in _posted(request).items()}


def remember(request: HttpRequest) -> None:
    """Keep the posted selection for the list that it came from. The script removes that field."""
    if "list" in request.POST:
        request.session[_SESSION_KEY] = [request.POST["list"], list(_posted(request).values())]


def forget(request: HttpRequest) -> None:
    request.session.pop(_SESSION_KEY, None)


@dataclass(frozen=True, slots=True)
class Remembered:
    on_page: dict[int, str]
    elsewhere: list[str]


def remembered(request: HttpRequest, link: Link, jobs: list[JobSnapshot]) -> Remembered:
    """The session's selection, if it belongs to this list."""
    listed, kept = request.session.get(_SESSION_KEY, (None, []))
    by_id = {_id_of(text): text for text in kept} if listed == str(link) else {}
    on_page = {job.id: by_id.pop(job.id) for job in jobs if job.id in by_id}
    return Remembered(on_page, list(by_id.values()))


def _posted(request: HttpRequest) -> dict[int, str]:
    # One field may hold many, because Django refuses a form of more than 1,000 fields.
    return {_id_of(text): text for field in request.POST.getlist("job") for text in field.split()}


def _id_of(text: str) -> int:
    try:
        return job_id(text.partition(":")[0])
    except ValueError:
        raise _unreadable(text) from None


def _unreadable(text: str) -> ActionRefused:
    return ActionRefused(f"“{text[:60]}” does not name a job as a page showed it. Reload the page.")
