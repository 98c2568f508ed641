"""A selection's timings per value, in plain SQL."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from django.core.exceptions import EmptyResultSet
from django.db.models import Case, F, QuerySet, Value, When

from jobs import db
from jobs.core.fields import FAILURE_COLUMNS
from jobs.core.query import Counts, JobQuery
from jobs.core.states import JobPhase
from jobs.db import sql
from jobs.monitor.selection.protocol import ALL
from jobs.monitor.selection.querysets import failed_attempts, in_phase, matching, tags_within
from jobs.monitor.values import Grouping, Measure


class SqlTimedGroups:
    def __init__(self, query: JobQuery, group: Grouping | None, sizes: Counts) -> None:
        """The query selects only jobs that have timings."""
        self.sizes = sizes
        self._query = query
        self._group = group

    def worker_ms(self, values: Collection[str]) -> Counts:
        among, parameter = sql.among_texts("name", values)
        found = self._fetch("worker_ms", f"{_TOTALS} AND {among} GROUP BY name", parameter)
        return dict.fromkeys(values, 0) | dict(found)

    def most_worker_ms(self, limit: int) -> Counts:
        order = f"ORDER BY 2 DESC, name LIMIT {limit}"
        return dict(self._fetch("worker_ms", f"{_TOTALS} GROUP BY name {order}"))

    def largest_at_rank(self, measure: Measure, ranks: Counts, limit: int) -> Counts:
        found = self.at_ranks(measure, {value: [rank] for value, rank in ranks.items()})
        return {value: ms for value, (ms,) in found.items()}

    def at_ranks(
        self, measure: Measure, ranks: Mapping[str, Sequence[int]]
    ) -> dict[str, list[int]]:
        among, values = sql.among_texts("name", ranks)
        wanted = [(value, str(rank)) for value, some in ranks.items() for rank in some]
        statement = f"""
            SELECT name, place, ms FROM (
                SELECT name, ms, row_number() OVER (PARTITION BY name ORDER BY ms) AS place
                FROM timed WHERE {among}) AS ranked
            WHERE (name, place) IN (
                SELECT name, CAST(place AS bigint) FROM {sql.text_rows("name", "place")} AS wanted)
        """
        rows = self._fetch(measure, statement, values, json.dumps(wanted)) if wanted else []
        found = {(value, rank): ms for value, rank, ms in rows}
        # Inside a caller's transaction, jobs may have gone since they were counted.
        return {v: [found.get((v, rank), 0) for rank in some] for v, some in ranks.items()}

    def _fetch(self, duration: str, statement: str, *parameters: str) -> list[Any]:
        """Run a statement on the table ``timed``, which has a ``name`` and ``ms`` for each job."""
        try:
            rows, given = self._rows(duration).query.get_compiler(db.alias()).as_sql()
        except EmptyResultSet:
            return []
        found = sql.fetch_unscoped(f"WITH timed AS ({rows}) {statement}", [*given, *parameters])
        return [row for row in found if row[0] in self.sizes]

    def _rows(self, duration: str) -> QuerySet[Any]:
        query, (dimension, key) = self._query, self._group or (None, "")
        if dimension == "tag":
            tags = tags_within(query).filter(key=key or None)
            return tags.values(name=F("value"), ms=F(f"job__{duration}"))
        if dimension in FAILURE_COLUMNS and query.attempt_filters:
            attempts = failed_attempts(query)
            return attempts.values("job", name=F(dimension), ms=F(f"job__{duration}")).distinct()
        name: Any = F(dimension) if dimension else Value(ALL)
        if dimension == "phase":
            name = Case(*(When(in_phase(phase), Value(phase.value)) for phase in JobPhase))
        return matching(query).values(name=name, ms=F(duration))


_TOTALS = "SELECT name, CAST(sum(ms) AS bigint) FROM timed WHERE name IS NOT NULL"
