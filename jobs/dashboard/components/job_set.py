"""Some jobs as a page shows them: one query, from which their count, link and buttons follow."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any

from jobs import monitor
from jobs.core.fields import TIME_FILTERS
from jobs.core.query import JobQuery
from jobs.dashboard.links import Link
from jobs.filters.filterset import JobFilterSet


@dataclass(frozen=True)
class JobSet:
    query: JobQuery
    as_written: Mapping[datetime, str]
    """The filter's times as its URL has them, so that ``-1h`` stays relative in links."""

    @classmethod
    def of(cls, filters: JobFilterSet) -> "JobSet":
        query, texts = filters.query, filters.data
        return cls(query, {getattr(query, n): str(texts[n]) for n in TIME_FILTERS if n in texts})

    def where(self, **filters: Any) -> "JobSet":
        return self._with(replace(self.query, **filters))

    def dead_letters(self) -> "JobSet":
        return self._with(self.query.dead_letters())

    def by_latest_failure(self) -> "JobSet":
        return self._with(self.query.by_latest_failure())

    @cached_property
    def link(self) -> Link:
        times = {name: getattr(self.query, name) for name in TIME_FILTERS}
        written = {n: self.as_written[time] for n, time in times.items() if time in self.as_written}
        return Link.of_query("jobs", self.query).set(**written)

    @cached_property
    def count(self) -> int:
        """Read it first inside a panel, which has a time limit."""
        return monitor.count_jobs(self.query)

    def _with(self, query: JobQuery) -> "JobSet":
        return JobSet(query, self.as_written)
