"""Job states, and the query that selects jobs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum

from jobs.tags import JobTagPredicate, checked_text

MAX_QUEUE_LENGTH = 100
MAX_WIRE_NAME_LENGTH = 200
MAX_ERROR_TYPE_LENGTH = 300
MAX_TAG_PREDICATES = 20
MAX_JOB_ID = 2**63 - 1

NAME_LIMITS = {
    "queue": MAX_QUEUE_LENGTH,
    "wire_name": MAX_WIRE_NAME_LENGTH,
    "error_type": MAX_ERROR_TYPE_LENGTH,
}
TIME_FIELDS = ("enqueued_since", "enqueued_until", "finished_since", "finished_until")

Counts = dict[str, int]
"""Jobs per value."""
Span = tuple[datetime, datetime]
"""The first and the last of some times."""


class JobState(StrEnum):
    SCHEDULED = "scheduled"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    DEAD_LETTERED = "dead_lettered"
    CANCELLED = "cancelled"


FINISHED_STATES = (JobState.SUCCEEDED, JobState.DEAD_LETTERED, JobState.CANCELLED)


class JobPhase(StrEnum):
    """Why a scheduled job waits. Each scheduled job is in exactly one phase."""

    DUE = "due"
    LATER = "later"
    RETRYING = "retrying"


class Outcome(StrEnum):
    """How an attempt ended."""

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    CANCELLED = "cancelled"
    RELEASED = "released"
    LOST = "lost"


class Engine(StrEnum):
    """What runs a job."""

    BACKWAVE = "backwave"
    CELERY = "celery"


@dataclass(frozen=True, slots=True, kw_only=True)
class JobQuery:
    """Selects the jobs that meet every given condition. Time ranges are half-open."""

    state: JobState | None = None
    phase: JobPhase | None = None
    queue: str | None = None
    wire_name: str | None = None
    error_type: str | None = None
    enqueued_since: datetime | None = None
    enqueued_until: datetime | None = None
    finished_since: datetime | None = None
    finished_until: datetime | None = None
    tag_predicates: Sequence[JobTagPredicate] = ()

    def __post_init__(self) -> None:
        for name, choices in (("state", JobState), ("phase", JobPhase)):
            if (given := getattr(self, name)) is not None:
                if given not in list(choices):
                    raise ValueError(f"{name} is one of {', '.join(choices)}, not {given!r}.")
                object.__setattr__(self, name, choices(given))
        for name, limit in NAME_LIMITS.items():
            if (text := getattr(self, name)) is not None:
                object.__setattr__(self, name, checked_text(text, name, limit, ValueError))
        for name in TIME_FIELDS:
            if (moment := getattr(self, name)) is not None:
                check_aware(moment, name)
        predicates = tuple(dict.fromkeys(self.tag_predicates))
        if not all(isinstance(predicate, JobTagPredicate) for predicate in predicates):
            raise TypeError("tag_predicates takes a list of JobTagPredicate.")
        if len(predicates) > MAX_TAG_PREDICATES:
            raise ValueError(
                f"A query takes at most {MAX_TAG_PREDICATES} tag predicates, not {len(predicates)}."
            )
        object.__setattr__(self, "tag_predicates", predicates)

    @property
    def is_empty(self) -> bool:
        return self == JobQuery()

    def with_predicate(self, predicate: JobTagPredicate) -> "JobQuery":
        return replace(self, tag_predicates=[*self.tag_predicates, predicate])


def check_aware(moment: object, what: str) -> None:
    if not isinstance(moment, datetime):
        raise TypeError(f"{what} must be a datetime, not {type(moment).__name__}.")
    if moment.utcoffset() is None:
        raise ValueError(f"{what} has no time zone; pass an aware datetime.")
