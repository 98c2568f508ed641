"""The attempts that failed in each period of a chart.

A process keeps those that it has read under a checksum of their rows. PostgreSQL computes that in
a third of the time, and the past seldom changes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, reduce
from operator import ior
from typing import Any

from msgspec import json
from pyroaring import BitMap64

from jobs import db
from jobs.db import sql
from jobs.monitor.selection.failed_attempts import attempt_condition
from jobs.query import JobQuery, Span

# Past this many attempts, the kept periods are dropped.
MAX_KEPT = 250_000


@dataclass(frozen=True)
class FailedAttempts:
    """Those of one period. Reads share it, so never change what it holds."""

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


_NONE = FailedAttempts({})
_kept: dict[Decimal, FailedAttempts] = {}


def attempts_by_period(query: JobQuery, periods: Sequence[Span]) -> list[FailedAttempts]:
    """The attempts that pass the query's ``attempt_filters``, whatever their jobs."""
    if not (aggregate := _checksum()):
        return [attempts for _, attempts in _read(query, periods)]
    known: list[FailedAttempts | None] = [None] * len(periods)
    if _kept:
        checksums = _for_each_period(query, periods, f"SELECT {aggregate} FROM {{attempts}}")
        known = [_NONE if checksum is None else _kept.get(checksum) for checksum in checksums]
    missing = [period for period, found in zip(periods, known, strict=True) if not found]
    read = _read(query, missing) if missing else []
    if read and sum(each.total for each in [*_kept.values()]) > MAX_KEPT:
        _kept.clear()
    # Under the checksums that came with them: in a caller's transaction, rows may have changed.
    _kept.update((checksum, found) for checksum, found in read if found.total <= MAX_KEPT)
    rest = (found for _, found in read)
    return [found or next(rest) for found in known]


def _checksum() -> str | None:
    """It covers all that is read of an attempt."""
    return sql.checksum("fingerprint", "job_id << 1 | dead_lettered::int")


def _read(query: JobQuery, periods: Sequence[Span]) -> list[tuple[Decimal, FailedAttempts]]:
    """Each period comes as JSON, since one value is faster to fetch than rows."""
    dead = sql.joined("(CASE WHEN dead_lettered THEN job_id END)")
    subquery = f"""
        SELECT '["' || coalesce(sum(checksum), 0) || '",{{' || coalesce({sql.joined("member")}, '')
            || '}}]'
        FROM (
            SELECT {_checksum() or 0} AS checksum, '"' || fingerprint || '":[['
                || {sql.joined("job_id")} || '],[' || coalesce({dead}, '') || ']]' AS member
            FROM {{attempts}} GROUP BY fingerprint) AS members"""
    decoded = map(json.decode, _for_each_period(query, periods, subquery))
    return [(Decimal(checksum), FailedAttempts(job_ids)) for checksum, job_ids in decoded]


def _for_each_period(query: JobQuery, periods: Sequence[Span], subquery: str) -> list[Any]:
    """A subquery, unlike a join, is one index scan a period whatever the statistics say."""
    condition, parameters = attempt_condition(query)
    adapt = db.connection().ops.adapt_datetimefield_value
    given = [(place, *map(str, map(adapt, period))) for place, period in enumerate(periods)]
    since, until = map(sql.text_as_time, ("since", "until"))
    attempts = f"""backwave_attempt
        WHERE failed_at >= {since} AND failed_at < {until} AND {condition}"""
    rows = sql.fetch(
        f"""SELECT ({subquery.replace("{attempts}", attempts)})
        FROM {sql.text_rows("place", "since", "until")} AS period
        ORDER BY CAST(place AS integer)""",
        [*parameters, json.encode(given).decode()],
    )
    return [value for (value,) in rows]
