"""What Celery's processes report about a task. Nothing here needs Celery or Django's models."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from jobs.core.lifecycle import Origin
from jobs.core.states import Outcome
from jobs.core.tags import JobTags

# As long as the columns of CeleryTask, which cannot be imported before the models load.
MAX_TASK_ID_LENGTH = 255
MAX_PUBLICATION_LENGTH = 32


class TaskRef(NamedTuple):
    task_id: str
    nesting: int = 0


class Obstacle(StrEnum):
    """Why a task cannot be published again. The values are stored."""

    CHORD = "chord"
    PICKLE = "pickle"
    SERIALIZER = "serializer"
    NOT_STORED = "not_stored"


@dataclass(frozen=True, slots=True)
class Description:
    """A task's message in its stored form: all that it takes to create the job."""

    wire_name: str
    queue: str
    eta: datetime | None
    expires: datetime | None
    tags: JobTags
    obstacle: Obstacle | None
    later_tags: str | None
    payload: str = field(repr=False)
    message: str | None = field(repr=False)
    is_retry: bool = False
    parent_id: int | None = None


@dataclass(frozen=True, slots=True)
class Declaration:
    """What only a process that has the task's code can know."""

    labels: JobTags
    max_attempts: int


@dataclass(frozen=True, slots=True)
class TaskRun:
    """One delivery of a task to a worker."""

    token: str
    worker: str
    retries: int
    started: float
    """On the reporting process's monotonic clock, like ``Report.at``."""
    redelivers: bool
    """Whether the broker sends the task again if this worker vanishes."""


class Next(Enum):
    """What Celery does with a task after a run."""

    NOTHING = auto()
    RETRY = auto()
    REDELIVER = auto()


@dataclass(frozen=True, slots=True, kw_only=True)
class Report:
    """Any report that can describe its task creates the job, so reports may come in any order."""

    ref: TaskRef
    publication: str | None = None
    """The message's mark, which tells apart the tasks that share an id. A retry keeps it."""
    describe: Callable[[], Description] | None = None
    declaration: Declaration | None = None
    at: float = field(default_factory=time.monotonic)


@dataclass(frozen=True, slots=True, kw_only=True)
class Published(Report):
    pass


@dataclass(frozen=True, slots=True, kw_only=True)
class Started(Report):
    run: TaskRun


@dataclass(frozen=True, slots=True, kw_only=True)
class Renewed(Report):
    """The run is still going. Without progress or a log, what is stored stays."""

    run: TaskRun
    progress: tuple[int, int | None] | None = None
    log: str | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class Ended(Report):
    run: TaskRun
    outcome: Outcome | None
    """``None`` from a process that is being stopped: only its parent knows why."""
    firsthand: bool = True
    """False from the parent of the process that ran the task."""
    next: Next = Next.NOTHING
    retry_at: datetime | None = None
    error_type: str | None = None
    tags: JobTags = JobTags.EMPTY
    warnings: tuple[str, ...] = ()
    error: str | None = field(default=None, repr=False)
    output: str | None = field(default=None, repr=False)
    origin: Origin | None = None
    progress: tuple[int, int | None] | None = None
    log: str | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class Discarded(Report):
    """A worker threw the message away, because it was revoked or had expired."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Overdue(Report):
    """The run's lease or the message's time seems to be up."""


@dataclass(frozen=True, slots=True)
class Receipt:
    """What a running task learns from the record."""

    job_id: int
    attempt: int
    cancel_requested: bool


@dataclass(frozen=True, slots=True)
class Heartbeat:
    """What a Celery worker's main process says about itself."""

    name: str
    queues: list[str]
    concurrency: int
    stopping: bool
    has_exited: bool = False
