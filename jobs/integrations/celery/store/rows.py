"""A Celery job's rows, in memory while a transaction applies reports to them."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from jobs.codec.fingerprints import fingerprint_of
from jobs.core.lifecycle import JobRow
from jobs.core.tags import JobTag
from jobs.integrations.celery.store.reports import Description, Receipt, TaskRun
from jobs.store.failures import Cause


@dataclass
class AttemptRow:
    worker: str
    due_at: datetime
    started_at: datetime
    release: str | None = None
    finished_at: datetime | None = None
    outcome: str | None = None
    error_type: str | None = None
    warnings: str = ""
    error: str | None = field(default=None, repr=False)
    fingerprint: str | None = None
    failed_at: datetime | None = None
    dead_lettered: bool | None = None


@dataclass
class Fingerprints:
    """Those of one batch of reports."""

    registered: dict[Cause, str]
    assumed: dict[Cause, str] = field(default_factory=dict)
    """They stand only if each turns out to have a record."""

    def of(self, cause: Cause) -> str:
        return self.registered.get(cause) or self.assumed.setdefault(cause, fingerprint_of(*cause))


@dataclass
class LockedJob:
    """A job that a transaction has locked, or will insert, with the changes to write."""

    id: int
    row: JobRow
    wire_name: str
    fingerprints: Fingerprints
    has_just_succeeded: bool = False
    output: str | None = field(default=None, repr=False)
    attempts: dict[int, AttemptRow] = field(default_factory=dict)
    tags: set[JobTag] = field(default_factory=set)
    progress: dict[int, tuple[int, int | None]] = field(default_factory=dict)
    logs: dict[int, str] = field(default_factory=dict, repr=False)
    """By attempt, like ``progress``. Both outlast a change of the attempt's outcome."""


@dataclass
class StoredRun:
    """An entry of ``CeleryTask.runs``, where its fields are stored in this order."""

    token: str
    number: int
    retries: int
    started: float
    redelivers: bool
    outcome: str | None = None
    presumed: bool = False
    """True while the outcome is only our guess that the run was lost."""


@dataclass
class LockedTask:
    """One Celery id of a locked job. The last of its ``runs`` decides the job's state."""

    job: LockedJob
    id: int = 0
    publication: str | None = None
    description: Description | None = None
    """Only for a task that this transaction will insert."""
    superseded: bool = False
    declared: bool = False
    revoking: bool = False
    expires_at: datetime | None = None
    runs: list[StoredRun] = field(default_factory=list)

    def find(self, run: TaskRun) -> StoredRun | None:
        return next((known for known in self.runs if known.token == run.token), None)

    def is_latest(self, known: StoredRun) -> bool:
        return not self.superseded and self.runs[-1] is known

    def receipt(self, run: TaskRun) -> Receipt | None:
        if not (known := self.find(run)):
            return None
        return Receipt(self.job.id, known.number, bool(self.job.row.cancel_requested))


@dataclass(frozen=True, slots=True)
class Clock:
    """One moment on both the database's clock and this process's monotonic one."""

    now: datetime
    monotonic: float

    def at(self, monotonic: float) -> datetime:
        return self.now - timedelta(seconds=max(self.monotonic - monotonic, 0))
