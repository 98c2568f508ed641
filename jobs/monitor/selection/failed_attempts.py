"""Failed attempts as sets of job ids. The facet index holds none, so these read the table."""

from datetime import datetime
from typing import Any

from pyroaring import BitMap64

from jobs import db
from jobs.db import sql
from jobs.index.terms import Values
from jobs.query import JobQuery
from jobs.states import Unmuted


def jobs_that_failed(query: JobQuery) -> BitMap64:
    """The jobs with an attempt that passes the query's ``attempt_filters``."""
    condition, parameters = attempt_condition(query)
    statement = f"SELECT {sql.joined('job_id')} FROM backwave_attempt WHERE {condition}"
    return sql.parse_ids(sql.fetch(statement, parameters)[0][0])


def jobs_by_value(query: JobQuery, column: str) -> Values:
    """The same, for each value that those attempts have in a column."""
    condition, parameters = attempt_condition(query)
    rows = sql.fetch(
        f"SELECT {column}, {sql.joined('job_id')} FROM backwave_attempt WHERE {condition} "
        f"GROUP BY {column}",
        parameters,
    )
    return {value: sql.parse_ids(ids) for value, ids in rows if value is not None}


def attempt_condition(query: JobQuery) -> tuple[str, list[Any]]:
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
