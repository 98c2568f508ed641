"""A selection's tags, counted per value of a field in plain SQL."""

from collections import defaultdict
from heapq import nsmallest
from typing import Any

from django.db.models import Count, QuerySet

from jobs.core.fields import FAILURE_COLUMNS
from jobs.core.query import Counts, JobQuery
from jobs.core.tags import JobTag
from jobs.monitor.selection.protocol import Ranking, ValueTest
from jobs.monitor.selection.querysets import failed_attempts, matching


class SqlGroups:
    def __init__(self, query: JobQuery, name: str, sizes: Counts) -> None:
        self.sizes = sizes
        self._name = name
        # The rows to group are jobs or attempts, and ``_job`` leads from such a row to its job.
        self._job = "job__" if query.attempt_filters and name in FAILURE_COLUMNS else ""
        self._rows: QuerySet[Any] = failed_attempts(query) if self._job else matching(query)
        self._values: dict[str, defaultdict[str, Counts]] = {}

    def tagged(self, group: str, tag: JobTag) -> int:
        return self._counts(tag.key or "")[group].get(tag.value, 0)

    def top_values(
        self, group: str, key: str, limit: int, min_count: int, keep: ValueTest
    ) -> Ranking:
        counts = self._counts(key)[group].items()
        return nsmallest(limit, ((-n, v) for v, n in counts if n >= min_count and keep(v, n)))

    def _counts(self, key: str) -> defaultdict[str, Counts]:
        """One query counts a key's values in every group."""
        if key not in self._values:
            self._values[key] = defaultdict(dict)
            tags, jobs = f"{self._job}tags", Count(f"{self._job}id", distinct=bool(self._job))
            rows = self._rows.filter(**{f"{tags}__key": key or None, f"{tags}__isnull": False})
            values = rows.values_list(self._name, f"{tags}__value")
            for group, value, count in values.annotate(jobs=jobs):
                self._values[key][group][value] = count
        return self._values[key]
