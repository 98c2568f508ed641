"""A ``Selection`` on the facet index. SQL answers for what has no bitmaps."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import reduce
from operator import and_, sub
from typing import Any

from django.utils.functional import cached_property
from pyroaring import BitMap64

from jobs.core.field_types import Filter, Kind
from jobs.core.fields import FAILURE_COLUMNS, FILTERS, INDEXED
from jobs.core.query import Counts, JobQuery, Span
from jobs.core.scope import JobScope, Scopes, current_scopes
from jobs.core.states import JobPhase, Muting
from jobs.core.tags import JobTagPredicate
from jobs.db import reading
from jobs.index import slices, times
from jobs.index.intersections import count_each, count_many
from jobs.index.reader import IndexReader
from jobs.index.terms import Values, union
from jobs.models import Job
from jobs.monitor.searches import found_by
from jobs.monitor.selection import bitmap_timings, failed_attempts, identifier_values, protocol
from jobs.monitor.selection.bitmap_groups import BitmapGroups
from jobs.monitor.selection.plain import SqlSelection
from jobs.monitor.selection.protocol import (
    ALL,
    FailedAttempts,
    Groups,
    Place,
    TimedGroups,
    holding,
    ranked,
)
from jobs.monitor.selection.querysets import SlowQuery, condition, muted_fingerprints
from jobs.monitor.selection.relatives import ids_of
from jobs.monitor.values import Grouping, Measure, TagFacet, TimeField

# Up to this many jobs, an identifier's values are read job by job.
FEW_JOBS = 5000

# Past this many values, counting them repays the cost of ``count_many``.
MANY_BITMAPS = 50


@dataclass(frozen=True)
class _Passing:
    """Reads the jobs that pass a filter. A page asks for the same ones in many selections."""

    filter: Filter
    value: int
    scopes: Scopes

    def __call__(self, _: object) -> BitMap64:
        return ids_of(Job.objects.filter(condition(self.filter, self.value)))


@dataclass(frozen=True)
class _InScopes:
    scopes: Scopes
    reader: IndexReader

    def __call__(self, _: object) -> BitMap64:
        if any(scope.key in self.reader.identifiers for scope in self.scopes):
            return ids_of(Job.objects.all()) & self.reader.all_jobs
        return reduce(and_, map(self._tagged, self.scopes))

    def _tagged(self, scope: JobScope) -> BitMap64:
        jobs = self.reader.values("tag", scope.key)
        return union(jobs[value] for value in scope.values if value in jobs)


class BitmapSelection:
    def __init__(self, query: JobQuery, reader: IndexReader) -> None:
        self.query = query
        self._sql = SqlSelection(query)
        self.reader = reader
        self.identifiers: Collection[str] = reader.identifiers

    @cached_property
    def ids(self) -> BitMap64:
        ids = reduce(and_, sorted(self._conditions(), key=len) or [self.reader.all_jobs])
        ids = reduce(sub, map(self._meeting, self.query.excluded_tags), ids)
        # These come last, since their cost grows with the jobs that they look at.
        for each, ms in self.query.filters.items():
            if each.field.kind is Kind.DURATION:
                below, rest = self._split(each.field.name, [ms + (each.lookup == "lte")], ids)
                ids = rest if each.lookup == "gte" else below
        if isinstance(self.query, SlowQuery):
            return union(
                self._split("run_ms", [ms], ids & self.reader.having("wire_name", name, among=ids))[
                    1
                ]
                for name, ms in self.query.slow_from
            )
        return ids

    def is_identifier(self, key: str) -> bool:
        return key in self.identifiers

    def is_quick_to_rank(self, key: str) -> bool:
        if not key:
            return self._sql.is_quick_to_rank(key)
        return len(self.reader.having("key", key)) <= protocol.QUICK_TO_RANK

    def count(self) -> int:
        return len(self.ids)

    def newest(self, limit: int, before: int | None) -> list[int]:
        end = len(self.ids) if before is None else self.ids.range_cardinality(0, before)
        return sorted(self.ids[max(end - limit, 0) : end], reverse=True) if end else []

    def longest(self, measure: Measure, limit: int, before: Place | None) -> list[int]:
        sliced = self.reader.values(measure, among=self.ids)
        return bitmap_timings.longest(sliced, self.ids, limit, before)

    def by_field(self, name: str) -> Counts:
        if name not in (field.name for field in INDEXED):
            return self._sql.by_field(name)
        if name == "phase" or self._is_of_attempts(name):
            return count_each(self.ids, self._values(name))
        return self._count_all(name)

    def by_key(self) -> Counts:
        return self._count_all("key")

    def by_value(self, key: str, among: Collection[str] | None = None) -> Counts:
        if key in self.identifiers:
            if not self._is_on_few_jobs(key):
                return self._sql.by_value(key, among)
            counts = identifier_values.count_all(key, self._with_key(key))
            return counts if among is None else {v: counts[v] for v in among if v in counts}
        if among is None:
            return self._count_all("tag", key)
        values = self.reader.values("tag", key, self.ids)
        return count_each(self.ids, {value: values[value] for value in among if value in values})

    def top_values(self, key: str, limit: int | None, text: str = "") -> tuple[list[TagFacet], int]:
        if key in self.identifiers and not self._is_on_few_jobs(key):
            return self._sql.top_values(key, limit, text)
        counts = holding(self.by_value(key), text)
        return ranked(counts, limit), len(counts)

    def first_values(self, key: str, prefix: str, limit: int) -> Counts:
        if key not in self.identifiers or self._is_on_few_jobs(key):
            found = sorted(
                item for item in self.by_value(key).items() if item[0].startswith(prefix)
            )
            return dict(found[:limit])
        return identifier_values.count_first(key, prefix, self.ids, limit)

    def time_span(self, field: TimeField) -> Span | None:
        return times.span(self.reader, field, self.ids)

    def span_in_seconds(self, field: TimeField) -> Span | None:
        return times.span_in_seconds(self.reader, field, self.ids)

    def by_period(self, field: TimeField, edges: Sequence[datetime]) -> list[Counts]:
        states = self._values("state")
        periods = times.periods(self.reader, field, edges, self.ids)[1:-1]
        return [count_each(period, states) for period in periods]

    def by_period_and_duration(
        self, edges: Sequence[datetime], measure: Measure, cuts: Sequence[int]
    ) -> list[list[int]]:
        rows = self._split(measure, cuts, self.ids)[1:]
        periods = times.periods(self.reader, "finished", edges, self.ids)[1:-1]
        return [list(map(period.intersection_cardinality, rows)) for period in periods]

    def timed(self, group: Grouping | None) -> TimedGroups:
        dimension, key = group or ("", "")
        if dimension == "tag" and key in self.identifiers:
            return self._sql.timed(group)
        if not dimension:
            values, sizes = {ALL: self.ids}, {ALL: len(self.ids)} if self.ids else {}
        elif dimension == "tag":
            values, sizes = self.reader.values("tag", key, self.ids), self.by_value(key)
        else:
            values, sizes = self._values(dimension), self.by_field(dimension)
        return bitmap_timings.BitmapTimedGroups(self.reader, self.ids, values, sizes)

    def grouped(self, name: str) -> Groups:
        return BitmapGroups(self.reader, self.ids, self._values(name), self.by_value)

    def failed_attempts(self, periods: Sequence[Span]) -> list[FailedAttempts]:
        found = failed_attempts.by_period(self.query, periods)
        if (scope := self.query.without_failure()).is_empty and not current_scopes():
            return found
        ids = BitmapSelection(scope, self.reader).ids
        return [failed_attempts.of_jobs(attempts, ids) for attempts in found]

    def _conditions(self) -> Iterator[BitMap64]:
        """For each condition of the query but those on durations, the jobs that meet it."""
        if scopes := current_scopes():
            yield reading.once_per_snapshot(_InScopes(scopes, self.reader))
        given = {
            f: v for f, v in self.query.job_filters.items() if f.field.kind is not Kind.DURATION
        }
        if (search_id := given.pop(FILTERS["search_id"], None)) is not None:
            yield found_by(search_id) & self.reader.all_jobs
        for each in (FILTERS["batch_id"], FILTERS["ancestor_id"]):
            if (id := given.pop(each, None)) is not None:
                yield reading.once_per_snapshot(_Passing(each, id, scopes)) & self.reader.all_jobs
        if muting := given.pop(FILTERS["failure_status"], None):
            muted, wanted = set(muted_fingerprints()), muting is Muting.MUTED
            failures = self.reader.values("fingerprint").items()
            yield union(ids for fingerprint, ids in failures if (fingerprint in muted) == wanted)
        if self.query.attempt_filters:
            # Outside a snapshot of its own, a newer attempt may belong to a job the index lacks.
            yield failed_attempts.jobs_that_failed(self.query) & self.reader.all_jobs
        yield from (self._passing(each, given[each]) for each in given if each.field.indexed)
        yield from map(self._meeting, self.query.tag_predicates)
        if unindexed := [condition(each, given[each]) for each in given if not each.field.indexed]:
            yield BitMap64(list(Job.objects.filter(*unindexed).values_list("id", flat=True)))

    def _split(self, field: str, cuts: Sequence[int], ids: BitMap64) -> list[BitMap64]:
        return slices.split(self.reader.values(field, among=ids), cuts, ids)

    def _is_of_attempts(self, name: str) -> bool:
        return name in FAILURE_COLUMNS and bool(self.query.attempt_filters)

    def _values(self, name: str) -> Values:
        """The jobs under each value of a field. They may include jobs outside the selection."""
        if self._is_of_attempts(name):
            return failed_attempts.jobs_by_value(self.query, name)
        if name == "phase":
            return {phase.value: self._in_phase(phase) for phase in JobPhase}
        return self.reader.values(name, among=self.ids)

    def _passing(self, each: Filter, value: Any) -> BitMap64:
        if each.name == "phase":
            return self._in_phase(value)
        if each.lookup == "exact":
            return self.reader.having(each.field.name, str(value))
        before, since = times.split_at(self.reader, each.field.stem, value)
        return since if each.lookup == "gte" else before

    def _in_phase(self, phase: JobPhase) -> BitMap64:
        if phase in (JobPhase.RETRYING, JobPhase.HELD):
            return self.reader.having("phase", phase.value)
        due, later = times.split_at(self.reader, "due", reading.now() + timedelta.resolution)
        return due if phase is JobPhase.DUE else later

    def _meeting(self, predicate: JobTagPredicate) -> BitMap64:
        key = predicate.key or ""
        if predicate.value is None:
            return self.reader.having("key", key)
        return self.reader.having("tag", predicate.value, key)

    def _count_all(self, dimension: str, key: str = "") -> Counts:
        if self.query.is_empty and not current_scopes():
            return self.reader.sizes(dimension, key)
        values = self.reader.sized_values(dimension, key, self.ids)
        if len(values.sizes) > MANY_BITMAPS:
            return count_many(self.ids, self.reader.all_jobs, values.bitmaps, values.sizes)
        return count_each(self.ids, values.bitmaps)

    def _with_key(self, key: str) -> BitMap64:
        return self.ids & self.reader.having("key", key, among=self.ids) if key else self.ids

    def _is_on_few_jobs(self, key: str) -> bool:
        return len(self._with_key(key)) <= FEW_JOBS
