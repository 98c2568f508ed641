"""The query that selects jobs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from jobs.fields import MAX_ERROR_TYPE_LENGTH as MAX_ERROR_TYPE_LENGTH
from jobs.fields import MAX_JOB_ID as MAX_JOB_ID
from jobs.fields import MAX_QUEUE_LENGTH as MAX_QUEUE_LENGTH
from jobs.fields import MAX_WIRE_NAME_LENGTH as MAX_WIRE_NAME_LENGTH
from jobs.states import FINISHED_STATES as FINISHED_STATES
from jobs.states import Engine as Engine
from jobs.states import JobPhase as JobPhase
from jobs.states import JobState as JobState
from jobs.states import Outcome as Outcome
from jobs.tags import JobTagPredicate, checked_text

MAX_TAG_PREDICATES = 20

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
