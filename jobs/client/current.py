"""Which job is running."""

from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jobs.client.context import JobContext

_current: ContextVar["JobContext | None"] = ContextVar("backwave_job", default=None)


def current_job() -> "JobContext | None":
    """The running job's context, or ``None`` outside a job."""
    return _current.get()


class running:
    """A context manager that makes ``context`` the current job."""

    def __init__(self, context: "JobContext") -> None:
        self._context = context

    def __enter__(self) -> None:
        self._token = _current.set(self._context)

    def __exit__(self, *exception: object) -> None:
        _current.reset(self._token)
