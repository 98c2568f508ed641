"""A ``Selection`` in plain SQL: the reference for the answers that the bitmaps give."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import pairwise
from typing import Any

from django.db.models import (
    Case,
    Count,
    Exists,
    Func,
    IntegerField,
    Max,
    Min,
    OuterRef,
    Q,
    QuerySet,
    When,
)
from django.db.models.functions import Coalesce

from jobs.core.fields import FAILURE_COLUMNS
from jobs.core.query import Counts, JobQuery, Span
from jobs.core.states import JobPhase, JobState
from jobs.core.tags import JobTagPredicate
from jobs.index.terms import MANY_VALUES
from jobs.models import Job, Tag
from jobs.monitor.selection import protocol
from jobs.monitor.selection.plain_groups import SqlGroups
from jobs.monitor.selection.plain_timings import SqlTimedGroups
from jobs.monitor.selection.protocol import (
    ALL,
    UNTIMED,
    FailedAttempts,
    Groups,
    Place,
    TimedGroups,
)
from jobs.monitor.selection.querysets import (
    containing,
    failed_attempts,
    in_phase,
    job_meets,
    matching,
    tags_matching,
    tags_within,
    with_prefix,
    with_values,
)
from jobs.monitor.values import Grouping, Measure, TagFacet, TimeField

# A predicate with fewer jobs than this is cheap to read whole.
RARE = 2000


class _GroupCount(Func):
    """How many rows a grouped query has before its limit."""

    template = "count(*) OVER ()"
    output_field = IntegerField()

    def get_group_by_cols(self) -> list[Any]:
        return []


class SqlSelection:
    def __init__(self, query: JobQuery) -> None:
        self.identifiers: Collection[str] = ()
        self.query = query

    def is_identifier(self, key: str) -> bool:
        """Judged from a sample: the key's first rows."""
        values = Tag.objects.filter(key=key or None).order_by("value").values_list("value")
        return len(set(values[: 2 * MANY_VALUES])) > MANY_VALUES

    def is_quick_to_rank(self, key: str) -> bool:
        jobs = Tag.objects.filter(key=key or None).values("job_id").distinct()
        return jobs[: protocol.QUICK_TO_RANK + 1].count() <= protocol.QUICK_TO_RANK

    def count(self) -> int:
        return matching(self.query).count()

    def newest(self, limit: int, before: int | None) -> list[int]:
        """Reads from the rarest tag, and tests the rest job by job.

        Left to itself, SQLite scans every job for a rare tag or sorts all of a common one.
        """
        predicates = self.query.tag_predicates
        jobs = matching(replace(self.query, tag_predicates=()))
        driver = _driving_predicate(predicates)
        column = "job_id" if driver else "id"
        rows: QuerySet[Job] | QuerySet[Tag] = tags_matching(driver) if driver else jobs
        if driver and jobs.query.has_filters():
            rows = rows.filter(Exists(jobs.filter(id=OuterRef(column))))
        for other in predicates:
            if other != driver:
                rows = rows.filter(job_meets(other, column))
        if before is not None:
            rows = rows.filter(**{f"{column}__lt": before})
        ids = rows.order_by(f"-{column}").values_list(column, flat=True)
        # A job may hold several values of one key.
        return list((ids.distinct() if driver and driver.value is None else ids)[:limit])

    def longest(self, measure: Measure, limit: int, before: Place | None) -> list[int]:
        jobs = matching(self.query).alias(ms=Coalesce(measure, UNTIMED))
        if before:
            jobs = jobs.filter(Q(ms__lt=before.ms) | Q(ms=before.ms, id__lt=before.id))
        return list(jobs.order_by("-ms", "-id").values_list("id", flat=True)[:limit])

    def by_field(self, name: str) -> Counts:
        if self.query.attempt_filters and name in FAILURE_COLUMNS:
            values = failed_attempts(self.query).exclude(**{name: None}).values_list(name)
            return dict(values.annotate(Count("job", distinct=True)))
        jobs = matching(self.query)
        if name != "phase":
            rows = jobs.exclude(**{name: None}).values_list(name).annotate(Count("id"))
            return {str(value): count for value, count in rows}
        phases = {f"_{phase}": Count("id", filter=in_phase(phase)) for phase in JobPhase}
        counts = jobs.filter(state=JobState.SCHEDULED.value).aggregate(**phases)
        return {alias[1:]: count for alias, count in counts.items() if count}

    def by_key(self) -> Counts:
        keyed = tags_within(self.query).filter(key__isnull=False).values_list("key")
        return {key: jobs for key, jobs in keyed.annotate(Count("job_id", distinct=True)) if key}

    def by_value(self, key: str, among: Collection[str] | None = None) -> Counts:
        tags = self._tags(key)
        if among is not None:
            tags = tags.filter(with_values(among))
        return dict(tags.values_list("value").annotate(jobs=Count("*")))

    def top_values(self, key: str, limit: int | None, text: str = "") -> tuple[list[TagFacet], int]:
        tags = self._tags(key).filter(containing(key, text)) if text else self._tags(key)
        rows = tags.values_list("value").annotate(jobs=Count("*"))
        counted = rows.annotate(distinct=_GroupCount()).order_by("-jobs", "value")
        found = list(counted if limit is None else counted[: max(limit, 1)])
        return [TagFacet(*row[:2]) for row in found[:limit]], found[0][2] if found else 0

    def first_values(self, key: str, prefix: str, limit: int) -> Counts:
        rows = with_prefix(self._tags(key), prefix).values_list("value").annotate(jobs=Count("*"))
        return dict(rows.order_by("value")[:limit])

    def time_span(self, field: TimeField) -> Span | None:
        span = matching(self.query).aggregate(first=Min(f"{field}_at"), last=Max(f"{field}_at"))
        return (span["first"], span["last"]) if span["first"] else None

    def span_in_seconds(self, field: TimeField) -> Span | None:
        span = self.time_span(field)
        return span and (span[0].replace(microsecond=0), span[1].replace(microsecond=0))

    def by_period(self, field: TimeField, edges: Sequence[datetime]) -> list[Counts]:
        jobs = matching(self.query)
        return [
            dict(
                jobs.filter(**{f"{field}_at__gte": since, f"{field}_at__lt": until})
                .values_list("state")
                .annotate(Count("id"))
            )
            for since, until in pairwise(edges)
        ]

    def by_period_and_duration(
        self, edges: Sequence[datetime], measure: Measure, cuts: Sequence[int]
    ) -> list[list[int]]:
        def last_reached(column: str, starts: Sequence[object]) -> Case:
            reached = [When(Q(**{f"{column}__gte": s}), place) for place, s in enumerate(starts)]
            return Case(*reversed(reached))

        jobs = matching(self.query).filter(finished_at__gte=edges[0], finished_at__lt=edges[-1])
        cells = jobs.filter(**{f"{measure}__gte": cuts[0]}).values_list(
            last_reached("finished_at", edges), last_reached(measure, cuts)
        )
        counts = [[0] * len(cuts) for _ in edges[1:]]
        for period, row, count in cells.annotate(Count("id")):
            counts[period][row] = count
        return counts

    def timed(self, group: Grouping | None) -> TimedGroups:
        if group is None:
            sizes = {ALL: count} if (count := self.count()) else {}
        else:
            sizes = self.by_value(group[1]) if group[0] == "tag" else self.by_field(group[0])
        return SqlTimedGroups(self.query, group, sizes)

    def grouped(self, name: str) -> Groups:
        return SqlGroups(self.query, name, self.by_field(name))

    def failed_attempts(self, periods: Sequence[Span]) -> list[FailedAttempts]:
        rows = failed_attempts(self.query).values_list("fingerprint", "job", "dead_lettered")
        found: list[FailedAttempts] = [{} for _ in periods]
        for attempts, (since, until) in zip(found, periods, strict=True):
            for fingerprint, id, is_final in rows.filter(failed_at__gte=since, failed_at__lt=until):
                every, final = attempts.setdefault(fingerprint or "", ([], []))
                every.append(id)
                final += [id] * bool(is_final)
        return found

    def _tags(self, key: str) -> QuerySet[Tag]:
        return tags_within(self.query).filter(key=key or None)


def _driving_predicate(predicates: Sequence[JobTagPredicate]) -> JobTagPredicate | None:
    """The predicate whose rows to scan. A has-key one must be rare: its rows need sorting."""
    if len(predicates) == 1 and predicates[0].value is not None:
        return predicates[0]
    sizes = {predicate: tags_matching(predicate)[:RARE].count() for predicate in predicates}
    possible = [p for p, size in sizes.items() if p.value is not None or size < RARE]
    return min(possible, key=sizes.__getitem__, default=None)
