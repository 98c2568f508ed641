"""A ``JobQuery`` as plain SQL: the reference that every faster path must equal."""

import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import pairwise, starmap
from typing import Any

from django.db.models import BooleanField, CharField, Exists, OuterRef, Q, QuerySet, Value
from django.db.models.expressions import RawSQL
from django.db.models.functions import Coalesce
from pyroaring import BitMap64

from jobs.core.field_types import MAX_JOB_ID, Filter
from jobs.core.query import JobQuery, check_aware
from jobs.core.states import FailureStatus, JobPhase, Muting, Unmuted
from jobs.core.tags import JobTagPredicate, checked_key
from jobs.db import reading, sql
from jobs.models import Attempt, AuditedJob, FailureRecord, Job, Tag
from jobs.models.job import IS_HELD, IS_NOT_HELD
from jobs.monitor.searches import found_by
from jobs.monitor.selection.relatives import batches_within, descendants_of


@dataclass(frozen=True, slots=True, kw_only=True)
class SlowQuery(JobQuery):
    """A query that also has a least run time for each job type, and leaves other types out."""

    slow_from: tuple[tuple[str, int], ...] = ()


def with_timings(query: JobQuery) -> JobQuery:
    """The query narrowed to jobs that have a run time, and so a wait and a worker time."""
    return replace(query, min_run_ms=query.min_run_ms or 0)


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


def checked_edges(edges: Sequence[datetime]) -> Sequence[datetime]:
    for edge in edges:
        check_aware(edge, "An edge")
    # In UTC, because Python compares two times of one zone by their local time.
    if any(a > b for a, b in pairwise(edge.astimezone(UTC) for edge in edges)):
        raise ValueError("edges must rise.")
    return edges


def matching(query: JobQuery) -> QuerySet[Job]:
    """The jobs that the query selects, unordered."""
    jobs = Job.objects.filter(*starmap(condition, query.job_filters.items()))
    if query.attempt_filters:
        jobs = jobs.filter(id__in=_attempts_passing(query).values("job_id"))
    if isinstance(query, SlowQuery):
        slow = (Q(wire_name=name, run_ms__gte=ms) for name, ms in query.slow_from)
        jobs = jobs.filter(Q(*slow, _connector=Q.OR))
    for predicate in query.tag_predicates:
        jobs = jobs.filter(id__in=tags_matching(predicate).values("job_id"))
    for predicate in query.excluded_tags:
        jobs = jobs.filter(~job_meets(predicate, "id"))
    return jobs


def failed_attempts(query: JobQuery) -> QuerySet[Attempt]:
    """The attempts that pass the query's ``attempt_filters``, of the jobs that pass the rest."""
    attempts, scope = _attempts_passing(query), query.without_failure()
    return attempts if scope.is_empty else attempts.filter(job__in=matching(scope).values("id"))


def _attempts_passing(query: JobQuery) -> QuerySet[Attempt]:
    given = {f: value for f, value in query.attempt_filters.items() if f.field.choices is None}
    attempts = Attempt.objects.filter(**{f"{f.field.name}__{f.lookup}": given[f] for f in given})
    if query.failure_status:
        attempts = attempts.filter(with_failure(query.failure_status))
    if query.unmuted:
        attempts = attempts.filter(with_failure(Muting.UNMUTED), failed_at__isnull=False)
    if query.unmuted is Unmuted.DEAD_LETTERS:
        attempts = attempts.filter(dead_lettered=True)
    return attempts


def condition(each: Filter, value: Any) -> Q:
    """The jobs that pass one filter."""
    if each.name not in _DERIVED_CONDITIONS:
        passes = Q(**{f"{each.field.name}__{each.lookup}": value})
        return passes & IS_NOT_HELD if each.field.name == "due_at" else passes
    return _DERIVED_CONDITIONS[each.name](value)


def in_phase(phase: JobPhase) -> Q:
    if phase is JobPhase.HELD:
        return IS_HELD
    scheduled = Q(IS_NOT_HELD, retrying=phase is JobPhase.RETRYING)
    if phase is JobPhase.RETRYING:
        return scheduled
    due = Q(due_at__lte=reading.now())
    return scheduled & (due if phase is JobPhase.DUE else ~due)


def moved_by(action_id: int) -> Q:
    # An entry for a view of sensitive data also links a job, but only view_audit may reveal that.
    links = AuditedJob.objects.filter(audit_id=action_id, audit__moved__gt=0)
    return Q(id__in=links.values("job_id"))


def found_in_search(search_id: int) -> Q:
    return Q(id__in=RawSQL(sql.id_table(found_by(search_id)), []))


def in_batch(id: int) -> Q:
    inside = BitMap64([each for _, each in batches_within([id])])
    return Q(batch_id__in=RawSQL(sql.id_table(inside), [])) if len(inside) > 1 else Q(batch_id=id)


def descending_from(id: int) -> Q:
    return Q(id__in=RawSQL(sql.id_table(descendants_of(id)), []))


def muted_fingerprints() -> QuerySet[FailureRecord, str]:
    return FailureRecord.objects.filter(status=FailureStatus.MUTED.value).values_list(
        "pk", flat=True
    )


def with_failure(muting: Muting) -> Q:
    """For jobs and for attempts."""
    muted = Q(fingerprint__in=muted_fingerprints())
    return muted if muting is Muting.MUTED else Q(~muted, fingerprint__isnull=False)


# The condition for each filter that does not simply compare a column.
_DERIVED_CONDITIONS: dict[str, Callable[[Any], Q]] = {
    "phase": in_phase,
    "action_id": moved_by,
    "search_id": found_in_search,
    "failure_status": with_failure,
    "batch_id": in_batch,
    "ancestor_id": descending_from,
}


def tags_matching(predicate: JobTagPredicate) -> QuerySet[Tag]:
    tags = Tag.objects.filter(key=predicate.key)
    return tags if predicate.value is None else tags.filter(value=predicate.value)


def job_meets(predicate: JobTagPredicate, id_column: str) -> Exists:
    """A condition on the job whose id is in that column of the outer query."""
    tags = tags_matching(predicate)
    if predicate.value is None:
        # Without the coalesce, SQLite would read the key's whole index once for each job.
        tags = Tag.objects.alias(name=Coalesce("key", Value(""), output_field=CharField())).filter(
            name=predicate.key
        )
    return Exists(tags.filter(job_id=OuterRef(id_column)))


def with_values(values: Collection[str]) -> Q:
    """The tag rows that have one of any number of values."""
    among, parameter = sql.among_texts("value", values)
    return Q(RawSQL(among, [parameter], BooleanField()))


def containing(key: str, text: str) -> Q:
    """The tag rows of ``key`` whose value holds ``text`` in any letter case.

    Both databases fold only ASCII in this column, so the other values are tested here.
    """
    folded = text.casefold()
    tags = Tag.objects.filter(
        RawSQL(sql.is_not_ascii("value"), [], BooleanField()), key=key or None
    )
    others = tags.values_list("value", flat=True).distinct()
    found = with_values([value for value in others if folded in value.casefold()])
    if not folded.isascii():
        return found
    return found | Q(RawSQL(sql.contains_ascii("value"), [folded], BooleanField()))


def with_prefix(tags: QuerySet[Tag], prefix: str) -> QuerySet[Tag]:
    """Tags whose value has the prefix. Not LIKE, which on SQLite ignores case and indexes."""
    tags = tags.filter(value__gte=prefix)
    if not (stem := prefix.rstrip(chr(sys.maxunicode))):
        return tags
    following = "\ue000" if stem[-1] == "\ud7ff" else chr(ord(stem[-1]) + 1)
    return tags.filter(value__lt=stem[:-1] + following)


def tags_within(query: JobQuery) -> QuerySet[Tag]:
    """The tag rows of the jobs that the query selects."""
    tags = Tag.objects.all()
    return tags if query.is_empty else tags.filter(job_id__in=matching(query).values("id"))
