"""A selection's counts per failure group and per job type, in plain SQL."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from heapq import nsmallest
from itertools import pairwise

from django.db.models import Count, Max, Min, Q
from django.utils.functional import cached_property

from jobs.index.memos import Memo
from jobs.monitor.selection.protocol import FailureKey, Ranking, ValueTest
from jobs.monitor.selection.querysets import matching, tags_within
from jobs.query import Counts, JobQuery, Span
from jobs.tags import JobTag


class SqlFailureCounts:
    def __init__(self, query: JobQuery) -> None:
        self._query = query
        self._values: dict[str, defaultdict[FailureKey, Counts]] = {}

    def sizes(self) -> dict[FailureKey, int]:
        return {group: size for group, (size, _) in self._summary.items()}

    def memo(self, group: FailureKey) -> Memo:
        """Always empty: without the index, nothing says when a job has changed."""
        return Memo()

    def spans(self, groups: Sequence[FailureKey]) -> dict[FailureKey, Span]:
        return {group: self._summary[group][1] for group in groups}

    def trends(self, groups: Sequence[FailureKey], edges: Sequence[datetime]) -> list[list[int]]:
        periods = []
        for since, until in pairwise(edges):
            jobs = matching(self._query).filter(finished_at__gte=since, finished_at__lt=until)
            rows = jobs.values_list("wire_name", "error_type").annotate(Count("id"))
            periods.append({(wire_name, error_type): n for wire_name, error_type, n in rows})
        return [[period.get(group, 0) for period in periods] for group in groups]

    def top_values(
        self, group: FailureKey, key: str, limit: int, min_count: int, keep: ValueTest
    ) -> Ranking:
        if key not in self._values:
            self._values[key] = defaultdict(dict)
            tags = tags_within(self._query).filter(key=key or None)
            rows = tags.values_list("job__wire_name", "job__error_type", "value")
            for wire_name, error_type, value, count in rows.annotate(Count("id")):
                self._values[key][wire_name, error_type][value] = count
        counts = self._values[key][group].items()
        return nsmallest(limit, ((-n, v) for v, n in counts if n >= min_count and keep(v, n)))

    @cached_property
    def _summary(self) -> dict[FailureKey, tuple[int, Span]]:
        rows = matching(self._query).values_list("wire_name", "error_type")
        counted = rows.annotate(Count("id"), Min("finished_at"), Max("finished_at"))
        return {
            (wire_name, error_type): (size, (first, last))
            for wire_name, error_type, size, first, last in counted
            if error_type
        }


class SqlTypeCounts:
    """One query counts every type and tag, when the first is asked for."""

    def __init__(self, query: JobQuery, sizes: Counts, tags: Collection[JobTag]) -> None:
        self.sizes = sizes
        self._query = query
        self._tags = tags

    def tagged(self, wire_name: str, tag: JobTag) -> int:
        return self._counts.get((wire_name, tag.key, tag.value), 0)

    @cached_property
    def _counts(self) -> dict[tuple[str, str | None, str], int]:
        wanted = Q()
        for key in {tag.key for tag in self._tags}:
            wanted |= Q(key=key, value__in=[tag.value for tag in self._tags if tag.key == key])
        tags = tags_within(self._query).filter(wanted)
        rows = tags.values_list("job__wire_name", "key", "value").annotate(Count("id"))
        return {(wire_name, key, value): count for wire_name, key, value, count in rows}
