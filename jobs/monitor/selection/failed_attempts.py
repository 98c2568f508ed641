"""Failed attempts as sets of job ids. The facet index holds none, so these read the table."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from msgspec import json
from pyroaring import BitMap64

from jobs import db
from jobs.core.query import JobQuery, Span
from jobs.core.states import Muting, Unmuted
from jobs.db import sql
from jobs.index.terms import Values
from jobs.monitor.selection.protocol import FailedAttempts


def jobs_that_failed(query: JobQuery) -> BitMap64:
    """The jobs with an attempt that passes the query's ``attempt_filters``."""
    condition, parameters = _condition(query)
    statement = f"SELECT {sql.joined('job_id')} FROM backwave_attempt WHERE {condition}"
    return sql.parse_ids(sql.fetch_unscoped(statement, parameters)[0][0])


def jobs_by_value(query: JobQuery, column: str) -> Values:
    """The same, for each value that those attempts have in a column."""
    condition, parameters = _condition(query)
    rows = sql.fetch_unscoped(
        f"SELECT {column}, {sql.joined('job_id')} FROM backwave_attempt WHERE {condition} "
        f"GROUP BY {column}",
        parameters,
    )
    return {value: sql.parse_ids(ids) for value, ids in rows if value is not None}


def by_period(query: JobQuery, periods: Sequence[Span]) -> list[FailedAttempts]:
    """The attempts that pass the query's ``attempt_filters``, whatever their jobs."""
    condition, parameters = _condition(query)
    adapt = db.connection().ops.adapt_datetimefield_value
    given = [(place, *map(str, map(adapt, period))) for place, period in enumerate(periods)]
    since, until = map(sql.text_as_time, ("since", "until"))
    dead = sql.joined("(CASE WHEN dead_lettered THEN job_id END)")
    # A subquery, unlike a join, is one index scan a period whatever the statistics say. Each
    # period comes as JSON, since one value is faster to fetch than rows.
    rows = sql.fetch_unscoped(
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
    return [json.decode(job_ids, type=FailedAttempts) for (job_ids,) in rows]


def of_jobs(attempts: FailedAttempts, ids: BitMap64) -> FailedAttempts:
    return {
        fingerprint: (kept, [id for id in final if id in ids])
        for fingerprint, (every, final) in attempts.items()
        if (kept := [id for id in every if id in ids])
    }


def _condition(query: JobQuery) -> tuple[str, list[Any]]:
    adapt = db.connection().ops.adapt_datetimefield_value
    given = {f: value for f, value in query.attempt_filters.items() if f.field.choices is None}
    operators = {"exact": "=", "gte": ">=", "lt": "<"}
    conditions = [f"{each.field.name} {operators[each.lookup]} %s" for each in given]
    if query.failure_status or query.unmuted:
        sql.require_no_scope()
    muted = "(SELECT fingerprint FROM backwave_failure WHERE status = 'muted')"
    if query.failure_status is Muting.MUTED:
        conditions.append(f"fingerprint IN {muted}")
    if query.unmuted or query.failure_status is Muting.UNMUTED:
        conditions += ["failed_at IS NOT NULL", f"fingerprint NOT IN {muted}"]
    if query.unmuted is Unmuted.DEAD_LETTERS:
        conditions.append("dead_lettered")
    return (
        " AND ".join(conditions),
        [adapt(value) if isinstance(value, datetime) else value for value in given.values()],
    )
