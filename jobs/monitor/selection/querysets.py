"""A ``JobQuery`` as plain SQL: the reference that every faster path must equal."""

import sys

from django.db.models import Q, QuerySet

from jobs.db import reading
from jobs.models import Job, Tag
from jobs.query import MAX_JOB_ID, JobPhase, JobQuery, JobState
from jobs.tags import JobTagPredicate, checked_key

_LOOKUPS = {
    "state": "state",
    "queue": "queue",
    "wire_name": "wire_name",
    "error_type": "error_type",
    "enqueued_since": "enqueued_at__gte",
    "enqueued_until": "enqueued_at__lt",
    "finished_since": "finished_at__gte",
    "finished_until": "finished_at__lt",
}


def checked_query(query: object) -> JobQuery:
    if query is None:
        return JobQuery()
    if not isinstance(query, JobQuery):
        raise TypeError(f"query must be a JobQuery, not {type(query).__name__}.")
    return query


def checked_facet_key(key: object) -> str:
    """A key, or ``""`` for labels."""
    return "" if key == "" else checked_key(key)


def checked_limit(limit: object, name: str = "limit") -> int:
    if type(limit) is not int or limit < 0:
        raise ValueError(f"{name} must be a whole number, and not negative.")
    return min(limit, MAX_JOB_ID)


def matching(query: JobQuery) -> QuerySet[Job]:
    """The jobs that the query selects, unordered."""
    given = {lookup: getattr(query, name) for name, lookup in _LOOKUPS.items()}
    jobs = Job.objects.filter(**{k: v for k, v in given.items() if v is not None})
    if query.phase:
        jobs = jobs.filter(in_phase(query.phase))
    for predicate in query.tag_predicates:
        jobs = jobs.filter(id__in=tags_matching(predicate).values("job_id"))
    return jobs


def in_phase(phase: JobPhase) -> Q:
    scheduled = Q(state=JobState.SCHEDULED.value, retrying=phase is JobPhase.RETRYING)
    if phase is JobPhase.RETRYING:
        return scheduled
    due = Q(due_at__lte=reading.now())
    return scheduled & (due if phase is JobPhase.DUE else ~due)


def tags_matching(predicate: JobTagPredicate) -> QuerySet[Tag]:
    tags = Tag.objects.filter(key=predicate.key)
    return tags if predicate.value is None else tags.filter(value=predicate.value)


def with_prefix(tags: QuerySet[Tag], prefix: str) -> QuerySet[Tag]:
    """As a range: on SQLite, LIKE ignores letter case and uses no index."""
    tags = tags.filter(value__gte=prefix)
    if not (stem := prefix.rstrip(chr(sys.maxunicode))):
        return tags
    following = "\ue000" if stem[-1] == "\ud7ff" else chr(ord(stem[-1]) + 1)
    return tags.filter(value__lt=stem[:-1] + following)


def tags_within(query: JobQuery) -> QuerySet[Tag]:
    """The tag rows of the jobs that the query selects."""
    tags = Tag.objects.all()
    return tags if query.is_empty else tags.filter(job_id__in=matching(query).values("id"))
