"""What a handler sees of its own attempt."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from jobs import monitor
from jobs.errors import InvalidTag
from jobs.tags import JobTag, JobTags

logger = logging.getLogger("jobs.context")

MAX_WARNINGS = 20

_current: ContextVar["JobContext | None"] = ContextVar("backwave_job", default=None)


class JobContext:
    """One attempt of one job. Tags added here are written with the attempt's outcome."""

    def __init__(self, job_id: int, attempt: int, *, strict: bool = False) -> None:
        self.job_id = job_id
        self.attempt = attempt
        self.cancelled = False
        """True once the job was asked to stop. A long handler should look at it now and then."""
        self.warnings: list[str] = []
        self._strict = strict
        self._added: set[JobTag] = set()
        self._stored: JobTags | None = None

    def add_label(self, value: str) -> None:
        self._add(lambda: JobTag.label(value))

    def add_tag(self, key: str, value: str) -> None:
        self._add(lambda: JobTag.keyed(key, value))

    @property
    def runtime_tags(self) -> JobTags:
        # copy() is atomic, and a handler that overran its timeout may still be adding.
        return JobTags(self._added.copy())

    @property
    def tags(self) -> JobTags:
        """The job's stored tags, read on first use, and those that this attempt has added."""
        if self._stored is None:
            self._stored = self._load_tags()
        return self._stored | self.runtime_tags

    def _load_tags(self) -> JobTags:
        snapshot = monitor.get_job(self.job_id)
        return snapshot.tags if snapshot else JobTags.EMPTY

    def _add(self, build: Callable[[], JobTag]) -> None:
        try:
            self._added.add(build())
        except (InvalidTag, TypeError) as error:
            if self._strict:
                raise
            warning = f"A runtime tag was rejected. {error}"
            if warning not in self.warnings and len(self.warnings) < MAX_WARNINGS:
                self.warnings.append(warning)
                logger.warning("Job %s, attempt %s: %s", self.job_id, self.attempt, warning)


def current_job() -> JobContext | None:
    """The running job's context, or ``None`` outside a job."""
    return _current.get()


@contextmanager
def running(context: JobContext) -> Iterator[None]:
    """Make ``context`` the current job."""
    token = _current.set(context)
    try:
        yield
    finally:
        _current.reset(token)
