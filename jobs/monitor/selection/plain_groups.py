"""A selection's tags, counted per value of a field in plain SQL."""

from collections import defaultdict
from collections.abc import Collection
from heapq import nsmallest
from typing import Any

from django.db.models import Count, Q, QuerySet
from django.utils.functional import cached_property

from jobs.fields import FAILURE_COLUMNS
from jobs.monitor.selection.protocol import Ranking, ValueTest
from jobs.monitor.selection.querysets import failed_attempts, matching, tags_within
from jobs.query import Counts, JobQuery
from jobs.tags import JobTag


class SqlGroups:
    def __init__(self, query: JobQuery, name: str, sizes: Counts) -> None:
        self.sizes = sizes
        self._name = name
        # The rows to group are jobs or attempts, and ``_job`` leads from such a row to its job.
        self._job = "job__" if query.attempt_filters and name in FAILURE_COLUMNS else ""
        self._rows: QuerySet[Any] = failed_attempts(query) if self._job else matching(query)
        self._values: dict[str, defaultdict[str, Counts]] = {}

    def top_values(
        self, group: str, key: str, limit: int, min_count: int, keep: ValueTest
    ) -> Ranking:
        if key not in self._values:
            self._values[key] = defaultdict(dict)
            tags, jobs = f"{self._job}tags", Count(f"{self._job}id", distinct=bool(self._job))
            rows = self._rows.filter(**{f"{tags}__key": key or None, f"{tags}__isnull": False})
            values = rows.values_list(self._name, f"{tags}__value")
            for of_group, value, count in values.annotate(jobs=jobs):
                self._values[key][of_group][value] = count
        counts = self._values[key][group].items()
        return nsmallest(limit, ((-n, v) for v, n in counts if n >= min_count and keep(v, n)))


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
