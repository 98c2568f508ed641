"""The attempts that failed in each period of a chart."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import ior

from msgspec import json
from pyroaring import BitMap64

from jobs import db
from jobs.db import sql
from jobs.monitor.selection.failed_attempts import attempt_condition
from jobs.query import JobQuery, Span


@dataclass(frozen=True)
class FailedAttempts:
    """Those of one period."""

    job_ids: dict[str, list[list[int]]]
    """By fingerprint, two lists: each attempt's job id, and those of the final attempts."""

    @cached_property
    def counts(self) -> dict[str, int]:
        return {fingerprint: len(every) for fingerprint, (every, _) in self.job_ids.items()}

    @cached_property
    def total(self) -> int:
        return sum(self.counts.values())

    @cached_property
    def dead_lettered(self) -> int:
        return sum(len(final) for _, final in self.job_ids.values())

    @cached_property
    def jobs_by_fingerprint(self) -> dict[str, BitMap64]:
        return {fingerprint: BitMap64(every) for fingerprint, (every, _) in self.job_ids.items()}

    @cached_property
    def jobs(self) -> BitMap64:
        return reduce(ior, self.jobs_by_fingerprint.values(), BitMap64())

    def of_jobs(self, is_selected: Callable[[int], bool]) -> "FailedAttempts":
        return FailedAttempts(
            {
                fingerprint: [kept, list(filter(is_selected, final))]
                for fingerprint, (every, final) in self.job_ids.items()
                if (kept := list(filter(is_selected, every)))
            }
        )


def attempts_by_period(query: JobQuery, periods: Sequence[Span]) -> list[FailedAttempts]:
    """The attempts that pass the query's ``attempt_filters``, whatever their jobs."""
    condition, parameters = attempt_condition(query)
    adapt = db.connection().ops.adapt_datetimefield_value
    given = [(place, *map(str, map(adapt, period))) for place, period in enumerate(periods)]
    since, until = map(sql.text_as_time, ("since", "until"))
    dead = sql.joined("(CASE WHEN dead_lettered THEN job_id END)")
    # A subquery, unlike a join, is one index scan a period whatever the statistics say. Each
    # period comes as JSON, since one value is faster to fetch than rows.
    rows = sql.fetch(
        f"""
        SELECT (
            SELECT '{{' || coalesce({sql.joined("member")}, '') || '}}' FROM (
                SELECT '"' || fingerprint || '":[[' || {sql.joined("job_id")} || '],['
                    || coalesce({dead}, '') || ']]' AS member
                FROM backwave_attempt
                WHERE failed_at >= {since} AND failed_at < {until} AND {condition}
                GROUP BY fingerprint) AS members)
        FROM {sql.text_rows("place", "since", "until")} AS period ORDER BY CAST(place AS integer)
        """,
        [*parameters, json.encode(given).decode()],
    )
    return [FailedAttempts(json.decode(job_ids)) for (job_ids,) in rows]
