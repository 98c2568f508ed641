"""What reads return: frozen values, with nothing sensitive outside ``SensitiveData``."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from jobs.codec.frames import Frame
from jobs.core.states import BatchState, Callback, Engine, JobState, Outcome
from jobs.core.tags import JobTag, JobTags

Dimension = str
"""The name of a faceted field, or ``label`` or ``tag``."""
Grouping = tuple[Dimension, str]
"""A faceted field and ``""``, or ``tag`` and a key, which is ``""`` for labels."""
BreakdownOrder = Literal["jobs", "dead_letters", "failure_rate"]
TimeField = Literal["enqueued", "finished"]
Measure = Literal["run_ms", "wait_ms"]

NO_JSON = {"json": False}
"""The metadata of a field that the API and the command line leave out."""


@dataclass(frozen=True, slots=True)
class JobSnapshot:
    id: int
    wire_name: str
    queue: str
    state: JobState
    attempts: int
    error_type: str | None
    enqueued_at: datetime
    due_at: datetime
    finished_at: datetime | None
    tags: JobTags
    max_attempts: int
    budget: int
    retrying: bool
    cancel_requested: bool
    engine: Engine
    fingerprint: str | None = None
    parent_id: int | None = None
    progress: tuple[int, int | None] | None = None
    """What the latest attempt last reported, as done and total. ``None`` while the job waits."""
    run_ms: int | None = None
    wait_ms: int | None = None
    """Both are of the latest attempt that ran to an outcome: one neither lost nor released."""
    worker_ms: int | None = None
    """The run times of all such attempts, added up."""
    release: str | None = None
    """That of the latest attempt."""
    held: bool = False
    """True while it is due and waits for its type's limit, or for an earlier job."""
    tick: datetime | None = None
    """For a schedule's job: the time that it was enqueued for."""
    priority: int = 0
    fair_key: str | None = None
    deadline: datetime | None = None
    """No attempt starts after this."""
    batch_id: int | None = None
    """Its innermost batch."""


@dataclass(frozen=True, slots=True)
class CallbackSnapshot:
    name: Callback
    wire_name: str
    job_id: int | None
    """``None`` while it waits."""


@dataclass(frozen=True, slots=True)
class BatchSnapshot:
    id: int
    name: str
    parent_id: int | None
    enqueued_at: datetime
    finished_at: datetime | None
    state: BatchState | None
    """``None`` inside a scope, which also leaves out ``finished_at`` and all after ``counts``."""
    counts: dict[JobState, int]
    """Its stored members, with those of the batches inside it."""
    pruned: dict[JobState, int]
    """The members that were pruned or erased, by the state that they count as."""
    callbacks: list[CallbackSnapshot]
    is_cancelled: bool = False


@dataclass(frozen=True, slots=True)
class AttemptSnapshot:
    """One run of a job. ``outcome`` and ``finished_at`` are ``None`` while it runs."""

    number: int
    worker: str
    due_at: datetime
    started_at: datetime
    finished_at: datetime | None
    outcome: Outcome | None
    error_type: str | None
    warnings: tuple[str, ...]
    fingerprint: str | None = None
    release: str | None = None


@dataclass(frozen=True, slots=True)
class AttemptError:
    attempt: int
    message: str = field(repr=False)
    traceback: str = field(repr=False)
    frames: tuple[Frame, ...] = field(default=(), repr=False, compare=False, metadata=NO_JSON)
    """Those in the application's own code, innermost first."""


@dataclass(frozen=True, slots=True)
class AttemptLog:
    attempt: int
    text: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class SensitiveData:
    """A value that cannot be decrypted is left out, and ``unreadable`` says which and why."""

    payload: Any = field(repr=False)
    output: Any = field(repr=False)
    errors: list[AttemptError]
    unreadable: list[str]
    logs: list[AttemptLog] = field(default_factory=list)
    earlier_payloads: dict[int, Any] = field(default_factory=dict, repr=False, metadata=NO_JSON)
    """Each payload that an edit replaced, by the number of the last attempt that ran with it."""


@dataclass(frozen=True, slots=True)
class TagFacet:
    value: str
    count: int


@dataclass(frozen=True, slots=True)
class FacetGroup:
    """The most common values of one dimension. Only the dimension ``tag`` has a ``key``."""

    dimension: Dimension
    key: str | None
    values: list[TagFacet]
    more: int
    """How many further values there are."""
    jobs: int | None = None
    """For a key: how many jobs have it."""
    identifier: bool = False
    """True for a key with nearly one value per job, whose values may be left out."""


@dataclass(frozen=True, slots=True)
class Sidebar:
    """Exact counts within one query, all from one snapshot. Empty groups are left out."""

    total: int
    groups: list[FacetGroup]
    more_keys: int = 0


@dataclass(frozen=True, slots=True)
class Bucket:
    """The jobs of one half-open period, by state."""

    since: datetime
    until: datetime
    counts: dict[JobState, int]


@dataclass(frozen=True, slots=True)
class BreakdownRow:
    value: str
    jobs: int
    succeeded: int
    dead_lettered: int

    @property
    def failure_rate(self) -> float | None:
        """Dead letters among the jobs that ran to an end."""
        ended = self.succeeded + self.dead_lettered
        return self.dead_lettered / ended if ended else None


@dataclass(frozen=True, slots=True)
class BreakdownPage:
    rows: list[BreakdownRow]
    total: int
    """How many values there are, on all pages."""
    unranked: Sequence[BreakdownRow] = ()
    """By failure rate: the few worst of those that have too few jobs to reach this page."""


@dataclass(frozen=True, slots=True)
class Suspect:
    """A tag that stands out among dead letters, or among the slowest jobs."""

    tag: JobTag
    count: int
    """How many of those jobs have the tag."""
    share: float
    """The same, as a fraction of them."""
    baseline: float
    """Its share of comparable jobs, with each job type weighted as among those jobs."""
    only_on_failures: bool
    """No comparable job has this label, or this key: failing may be what adds it."""
    wire_name: str | None = None
    min_run_ms: int | None = None
    """For slowness within one job type: that type, and the run time at which its slowest begin."""


@dataclass(frozen=True, slots=True)
class Percentiles:
    """Milliseconds, by nearest rank. ``None`` without jobs."""

    p50: int | None
    p95: int | None
    p99: int | None
    max: int | None


@dataclass(frozen=True, slots=True)
class Timings:
    """Of the jobs with an attempt that ran to an outcome: all of a query, or those with a value."""

    value: str | None
    jobs: int
    worker_ms: int
    run: Percentiles
    wait: Percentiles


@dataclass(frozen=True, slots=True)
class QueueSnapshot:
    name: str
    paused_at: datetime | None
    due: int
    later: int
    retrying: int
    running: int
    oldest_due_at: datetime | None
    """When the job that has waited longest became due, retries included."""
    finished_since: datetime
    finished: int
    """How many jobs have finished since ``finished_since``."""
    workers: int
    """Our own. One that serves every queue does not count for a queue of Celery's jobs alone."""
    unserved: bool
    """True when jobs of our engine are due and no live worker serves the queue."""
    celery_workers: int | None = None
    """``None`` if the queue has neither Celery's jobs nor its workers."""
    celery_unserved: bool = False
    """True when Celery's jobs are due and no live Celery worker serves the queue."""
    held: int = 0
    """The jobs that wait for a limit. They count for neither ``oldest_due_at`` nor ``unserved``."""


@dataclass(frozen=True, slots=True)
class ExecutorSnapshot:
    """A process that runs a worker's handlers, as of the worker's last heartbeat."""

    pid: int
    isolated: bool
    jobs: int
    memory: int
    """Resident bytes."""
    draining: bool
    """It takes no new jobs, and ends when its running ones have."""
    answering: bool
    """False while a handler holds the GIL, or the process is stopped."""


@dataclass(frozen=True, slots=True)
class WorkerSnapshot:
    name: str
    queues: list[str]
    """In priority order; empty for every queue. A Celery worker's are all named, and sorted."""
    concurrency: int
    """Zero for a worker that only does maintenance."""
    started_at: datetime
    seen_at: datetime
    running: list[int]
    executors: list[ExecutorSnapshot] = field(default_factory=list)
    memory: int | None = None
    """The dispatcher's resident bytes. ``None`` for a Celery worker."""
    stopping: bool = False
    engine: Engine = Engine.BACKWAVE
