"""Failed attempts as sets of job ids. The facet index holds none, so these read the table."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from pyroaring import BitMap64

from jobs import db
from jobs.db import sql
from jobs.index.terms import Values
from jobs.monitor.selection.protocol import FailedAttempts, Period
from jobs.query import JobQuery
from jobs.states import Unmuted


def jobs_that_failed(query: JobQuery) -> BitMap64:
    """The jobs with an attempt that passes the query's ``attempt_filters``."""
    condition, parameters = _condition(query)
    statement = f"SELECT {sql.joined('job_id')} FROM backwave_attempt WHERE {condition}"
    return sql.parse_ids(sql.fetch(statement, parameters)[0][0])


def jobs_by_value(query: JobQuery, column: str) -> Values:
    """The same, for each value that those attempts have in a column."""
    condition, parameters = _condition(query)
    rows = sql.fetch(
        f"SELECT {column}, {sql.joined('job_id')} FROM backwave_attempt WHERE {condition} "
        f"GROUP BY {column}",
        parameters,
    )
    return {value: sql.parse_ids(ids) for value, ids in rows if value is not None}


def jobs_by_period(query: JobQuery, periods: Sequence[Period]) -> list[FailedAttempts]:
    """The attempts that pass the query's ``attempt_filters``, whatever their jobs."""
    condition, parameters = _condition(query)
    adapt = db.connection().ops.adapt_datetimefield_value
    values = ", ".join(f"({place}, %s, %s)" for place in range(len(periods)))
    dead = sql.joined("(CASE WHEN dead_lettered THEN job_id END)")
    # A subquery, unlike a join, is one index scan a period whatever the statistics say. It gives
    # the members of a JSON object.
    rows = sql.fetch(
        f"""
        WITH period(place, since, until) AS (VALUES {values})
        SELECT (
            SELECT {sql.joined("member")} FROM (
                SELECT '"' || fingerprint || '":[[' || {sql.joined("job_id")} || '],['
                    || coalesce({dead}, '') || ']]' AS member
                FROM backwave_attempt WHERE failed_at >= since AND failed_at < until AND {condition}
                GROUP BY fingerprint) AS members
        ) FROM period ORDER BY place
        """,
        [*(adapt(time) for period in periods for time in period), *parameters],
    )
    return [json.loads(f"{{{members or ''}}}") for (members,) in rows]


def _condition(query: JobQuery) -> tuple[str, list[Any]]:
    adapt = db.connection().ops.adapt_datetimefield_value
    given = {f: value for f, value in query.attempt_filters.items() if f.name != "unmuted"}
    operators = {"exact": "=", "gte": ">=", "lt": "<"}
    conditions = [f"{each.field.name} {operators[each.lookup]} %s" for each in given]
    if query.unmuted:
        muted = "SELECT fingerprint FROM backwave_failure WHERE status = 'muted'"
        conditions += ["failed_at IS NOT NULL", f"fingerprint NOT IN ({muted})"]
    if query.unmuted is Unmuted.DEAD_LETTERS:
        conditions.append("dead_lettered")
    return (
        " AND ".join(conditions),
        [adapt(value) if isinstance(value, datetime) else value for value in given.values()],
    )
