"""The query that selects jobs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from jobs.core.field_types import Field, Filter, Kind
from jobs.core.fields import FILTERS, FINGERPRINT_LENGTH
from jobs.core.states import Engine, JobPhase, JobState, Muting, Unmuted
from jobs.core.tags import JobTagPredicate, checked_text

MAX_TAG_PREDICATES = 20
"""In ``tag_predicates`` and ``excluded_tags`` together."""
PREDICATE_FIELDS = ("tag_predicates", "excluded_tags")

LONG_AGO = datetime(1970, 1, 2, tzinfo=UTC)
"""As ``failed_since``, it selects the jobs that have ever failed."""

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
    engine: Engine | None = None
    action_id: int | None = None
    excluded_tags: Sequence[JobTagPredicate] = ()
    """Predicates that a job must not meet."""
    fingerprint: str | None = None
    failed_since: datetime | None = None
    failed_until: datetime | None = None
    """Jobs with an attempt that failed in this period, whatever their state now.

    With either, ``fingerprint``, ``error_type``, ``release`` and ``failure_status`` apply to that
    attempt.
    """
    parent_id: int | None = None
    min_run_ms: int | None = None
    max_run_ms: int | None = None
    min_wait_ms: int | None = None
    max_wait_ms: int | None = None
    """These four are inclusive, and leave out jobs without timings."""
    release: str | None = None
    unmuted: Unmuted | None = None
    """Like ``failed_since``, it turns to the failed attempts. Alerts count jobs by it."""
    failure_status: Muting | None = None
    search_id: int | None = None
    due_since: datetime | None = None
    due_until: datetime | None = None
    """Either selects only scheduled jobs, and none that is held."""
    priority: int | None = None
    fair_key: str | None = None
    batch_id: int | None = None
    """It takes in the batches inside that one."""
    ancestor_id: int | None = None

    def __post_init__(self) -> None:
        for name, each in FILTERS.items():
            if (given := getattr(self, name)) is not None:
                object.__setattr__(self, name, checked_value(given, name, each.field))
        for name in PREDICATE_FIELDS:
            predicates = tuple(dict.fromkeys(getattr(self, name)))
            if not all(isinstance(predicate, JobTagPredicate) for predicate in predicates):
                raise TypeError(f"{name} takes a list of JobTagPredicate.")
            object.__setattr__(self, name, predicates)
        if (count := len(self.predicates)) > MAX_TAG_PREDICATES:
            raise ValueError(
                f"A query takes at most {MAX_TAG_PREDICATES} tag predicates, not {count}."
            )

    @property
    def is_empty(self) -> bool:
        return self == _EVERY_JOB

    @property
    def filters(self) -> dict[Filter, Any]:
        """Each filter on a field that is set, with its value. Tag predicates are not among them."""
        given = ((each, getattr(self, name)) for name, each in FILTERS.items())
        return {each: value for each, value in given if value is not None}

    @property
    def attempt_filters(self) -> dict[Filter, Any]:
        """Those of ``filters`` that one failed attempt must pass."""
        if not (self.failed_since or self.failed_until or self.unmuted):
            return {}
        return {each: value for each, value in self.filters.items() if each.field.of_failure}

    @property
    def job_filters(self) -> dict[Filter, Any]:
        """The rest of ``filters``."""
        return self.without_failure().filters if self.attempt_filters else self.filters

    def without_failure(self) -> "JobQuery":
        """The query without any filter on how or when a job failed."""
        names: dict[str, Any] = {n: None for n, each in FILTERS.items() if each.field.of_failure}
        return replace(self, **names)

    def by_latest_failure(self) -> "JobQuery":
        """The query with its filters on failures turned from the attempts back to the job.

        A job then has one failure, its latest, however else it failed before a requeue.
        """
        status = self.failure_status or (Muting.UNMUTED if self.unmuted else None)
        return replace(
            self, failed_since=None, failed_until=None, unmuted=None, failure_status=status
        )

    def dead_letters(self) -> "JobQuery":
        """Its dead letters, each under the failure that it died of, and at that time."""
        return replace(
            self.by_latest_failure(),
            state=JobState.DEAD_LETTERED,
            finished_since=max(
                filter(None, (self.finished_since, self.failed_since)), default=None
            ),
            finished_until=min(
                filter(None, (self.finished_until, self.failed_until)), default=None
            ),
        )

    @property
    def predicates(self) -> tuple[JobTagPredicate, ...]:
        """Every tag predicate, whether it is required or excluded."""
        return (*self.tag_predicates, *self.excluded_tags)

    def with_predicate(self, predicate: JobTagPredicate) -> "JobQuery":
        return replace(self, tag_predicates=[*self.tag_predicates, predicate])


def checked_value(given: Any, name: str, field: Field) -> object:
    if field.choices:
        if given not in list(field.choices):
            raise ValueError(f"{name} is one of {', '.join(field.choices)}, not {given!r}.")
        return field.choices(given)
    if name == "fingerprint":
        return checked_fingerprint(given)
    if name == "fair_key" and type(given) is int:
        return str(given)
    if field.kind is Kind.TEXT:
        return checked_text(given, name, field.max_length, ValueError)
    if field.kind is Kind.TIME:
        check_aware(given, name)
    elif type(given) is not int or not field.bounds[0] <= given <= field.bounds[1]:
        raise ValueError("{} must be a whole number from {} to {}.".format(name, *field.bounds))
    return given


def checked_fingerprint(text: object, error: type[ValueError] = ValueError) -> str:
    if not isinstance(text, str):
        raise TypeError(f"A fingerprint is a string, not {type(text).__name__}.")
    if not re.fullmatch(f"[0-9a-fA-F]{{{FINGERPRINT_LENGTH}}}", text):
        raise error(f"A fingerprint is {FINGERPRINT_LENGTH} hexadecimal digits.")
    return text.lower()


def check_aware(time: object, what: str) -> None:
    if not isinstance(time, datetime):
        raise TypeError(f"{what} must be a datetime, not {type(time).__name__}.")
    if time.utcoffset() is None:
        raise ValueError(f"{what} has no time zone; pass an aware datetime.")


_EVERY_JOB = JobQuery()
