"""One query's dead letters, counted per failure group: in plain SQL, or from the facet index.

Asking the Monitor about each group in turn would repeat most of the work for every group.
"""

from bisect import insort
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import reduce
from heapq import nsmallest
from itertools import pairwise
from operator import ior

from django.db.models import Count, Max, Min
from django.utils.functional import cached_property
from pyroaring import BitMap64

from jobs.index.intersections import Intersector
from jobs.monitor.selection.bitmaps import IndexedSelection, select
from jobs.monitor.selection.plain import PlainSelection, ranked
from jobs.monitor.selection.querysets import checked_query, matching, tags_within
from jobs.query import Counts, JobQuery, JobState, Span

Group = tuple[str, str]
"""A wire name and an error type."""
Ranking = list[tuple[int, str]]
"""Pairs of a negated count and a value, which sort most common first."""

MAX_KEYS = 50
RUN = 12


def dead_letters_of(query: JobQuery | None) -> JobQuery | None:
    """The query narrowed to dead letters, or ``None`` if it asks for another state."""
    query = checked_query(query)
    if query.state not in (None, JobState.DEAD_LETTERED):
        return None
    return replace(query, state=JobState.DEAD_LETTERED)


def open_dead_letters(dead: JobQuery) -> "DeadLetters":
    """Only inside a snapshot."""
    jobs = select(dead)
    return IndexedDeadLetters(jobs) if isinstance(jobs, IndexedSelection) else DeadLetters(jobs)


class DeadLetters:
    """In plain SQL. The key ``""`` means labels."""

    def __init__(self, jobs: PlainSelection) -> None:
        self.jobs = jobs
        self._filter = {(p.key or "", p.value) for p in jobs.query.tag_predicates}
        self._per_group: dict[str, defaultdict[Group, Counts]] = {}

    @cached_property
    def keys(self) -> list[str]:
        """The most common keys whose values are shared by several jobs."""
        common = (facet.value for facet in ranked(self.jobs.by_key(), MAX_KEYS))
        return [key for key in ("", *common) if not self.jobs.is_identifier(key)]

    def is_filtered_on(self, key: str, value: str) -> bool:
        return (key, value) in self._filter

    def sizes(self) -> dict[Group, int]:
        return {group: size for group, (size, _) in self._summary.items()}

    def spans(self, groups: Sequence[Group]) -> dict[Group, Span]:
        return {group: self._summary[group][1] for group in groups}

    def trends(self, groups: Sequence[Group], edges: Sequence[datetime]) -> list[list[int]]:
        periods = []
        for since, until in pairwise(edges):
            jobs = matching(self.jobs.query).filter(finished_at__gte=since, finished_at__lt=until)
            rows = jobs.values_list("wire_name", "error_type").annotate(Count("id"))
            periods.append({(wire_name, error_type): n for wire_name, error_type, n in rows})
        return [[period.get(group, 0) for period in periods] for group in groups]

    def leading(
        self, group: Group, key: str, limit: int, fewest: int, wanted: Callable[[str, int], bool]
    ) -> Ranking:
        """The group's most common wanted values of a key, each on at least ``fewest`` jobs."""
        if key not in self._per_group:
            self._per_group[key] = defaultdict(dict)
            tags = tags_within(self.jobs.query).filter(key=key or None)
            rows = tags.values_list("job__wire_name", "job__error_type", "value")
            for wire_name, error_type, value, count in rows.annotate(Count("id")):
                self._per_group[key][wire_name, error_type][value] = count
        counts = self._per_group[key][group].items()
        return nsmallest(limit, ((-n, v) for v, n in counts if n >= fewest and wanted(v, n)))

    @cached_property
    def _summary(self) -> dict[Group, tuple[int, Span]]:
        rows = matching(self.jobs.query).values_list("wire_name", "error_type")
        counted = rows.annotate(Count("id"), Min("finished_at"), Max("finished_at"))
        return {
            (wire_name, error_type): (size, (first, last))
            for wire_name, error_type, size, first, last in counted
            if error_type
        }


class IndexedDeadLetters(DeadLetters):
    jobs: IndexedSelection

    def __init__(self, jobs: IndexedSelection) -> None:
        super().__init__(jobs)
        self._intersectors: dict[Group, Intersector] = {}
        self._rankings: dict[str, _Ranked] = {}

    def sizes(self) -> dict[Group, int]:
        return {group: len(ids) for group, ids in self._members.items()}

    def spans(self, groups: Sequence[Group]) -> dict[Group, Span]:
        members = [self._members[group] for group in groups]
        spans = self.jobs.reader.spans("finished", self.jobs.ids, members)
        return {group: span for group, span in zip(groups, spans, strict=True) if span}

    def trends(self, groups: Sequence[Group], edges: Sequence[datetime]) -> list[list[int]]:
        periods = self.jobs.reader.periods("finished", edges, self.jobs.ids)[1:-1] if edges else []
        return [list(map(self._members[g].intersection_cardinality, periods)) for g in groups]

    def leading(
        self, group: Group, key: str, limit: int, fewest: int, wanted: Callable[[str, int], bool]
    ) -> Ranking:
        if key not in self._rankings:
            self._rankings[key] = _Ranked(self.jobs, key)
        if group not in self._intersectors:
            self._intersectors[group] = Intersector(self._members[group], self.jobs.ids)
        values, count_in_group = self._rankings[key], self._intersectors[group].count
        best: Ranking = []
        place = 0
        # No value is on more jobs of one group than of all, so the rare ones cannot win.
        while place < len(values.order) and -values.order[place][0] >= fewest:
            # Nor can any of a run of values that are too rare together.
            if place and not place % RUN and count_in_group(*values.having(place, RUN)) < fewest:
                place += RUN
                continue
            count, value = count_in_group(*values.having(place, 1)), values.order[place][1]
            place += 1
            if count >= fewest and wanted(value, count):
                insort(best, (-count, value))
                if len(best) >= limit:
                    fewest = -best[limit - 1][0]
        return best[:limit]

    @cached_property
    def _members(self) -> dict[Group, BitMap64]:
        per_error = dict(self._parts("error_type"))
        return {
            (wire_name, error_type): of_type & of_error
            for wire_name, of_type in self._parts("wire_name")
            for error_type, of_error in per_error.items()
            if of_type.intersect(of_error)
        }

    def _parts(self, dimension: str) -> Iterable[tuple[str, BitMap64]]:
        for value, ids in self.jobs.reader.values(dimension).items():
            if part := self.jobs.ids & ids:
                yield value, part


class _Ranked:
    """A key's values among the dead letters, most common first."""

    def __init__(self, jobs: IndexedSelection, key: str) -> None:
        self.order: Ranking = sorted((-n, value) for value, n in jobs.by_value(key).items())
        self._intersector, self._values = jobs.intersector, jobs.reader.values("tag", key)
        self._found: dict[tuple[int, int], tuple[BitMap64, int]] = {}

    def having(self, place: int, length: int) -> tuple[BitMap64, int]:
        """The dead letters with any of so many values from this place on, and their number."""
        if (place, length) not in self._found:
            run = self.order[place : place + length]
            ids = reduce(ior, (self._intersector.overlap(self._values[value]) for _, value in run))
            self._found[place, length] = ids, len(ids)
        return self._found[place, length]
