"""Running raw SQL, and the expressions that differ between the databases."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import UTC, datetime, tzinfo
from typing import Any

import msgspec
from django.core.exceptions import PermissionDenied
from pyroaring import BitMap64

from jobs import db
from jobs.core.scope import JobScope, current_scopes
from jobs.core.times import in_zone, time_limits

Parameters = Sequence[Any] | Mapping[str, Any] | None


def require_no_scope(what: str = "This") -> None:
    if current_scopes():
        raise PermissionDenied(f"{what} covers all jobs, and you may see only some of them.")


def fetch(statement: str, parameters: Parameters = None) -> list[Any]:
    """No scope can limit raw SQL, so inside one this refuses."""
    require_no_scope()
    return fetch_unscoped(statement, parameters)


def fetch_unscoped(statement: str, parameters: Parameters = None) -> list[Any]:
    """For a caller that keeps to the scope itself."""
    with db.connection().cursor() as cursor:
        cursor.execute(statement, parameters)
        return list(cursor.fetchall())


def fetch_on_postgres(statement: str, parameters: Parameters = None) -> list[Any]:
    """For what SQLite has no use for, such as a row lock. There it gives no rows."""
    return fetch(statement, parameters) if db.is_postgres() else []


def execute(statement: str, parameters: Sequence[Any] | None = None) -> None:
    require_no_scope()
    with db.connection().cursor() as cursor:
        cursor.execute(statement, parameters)


def is_tag_of(scope: JobScope) -> tuple[str, list[str]]:
    """A condition on one job's tags, and its parameters."""
    # The plus keeps SQLite from reading the key's whole index for each job.
    among, values = among_texts("value" if db.is_postgres() else "+value", scope.values)
    return f"{'' if db.is_postgres() else '+'}key = %s AND {among}", [scope.key, values]


def among_ids(column: str, ids: BitMap64) -> str:
    """A condition for any number of ids. They are integers, so they need no parameters."""
    if ids and ids.max() - ids.min() < len(ids):
        return f"{column} BETWEEN {ids.min()} AND {ids.max()}"
    listed = ",".join(map(str, ids))
    if db.is_postgres():
        return f"{column} = ANY('{{{listed}}}'::bigint[])"
    return f"{column} IN (SELECT value FROM json_each('[{listed}]'))"


def id_table(ids: BitMap64) -> str:
    """A query for any number of ids."""
    listed = ",".join(map(str, ids))
    if db.is_postgres():
        return f"SELECT unnest('{{{listed}}}'::bigint[])"
    return f"SELECT value FROM json_each('[{listed}]')"


def among_texts(column: str, texts: Collection[str]) -> tuple[str, str]:
    """A condition for any number of strings, and its one parameter."""
    return f"{column} IN (SELECT value FROM {text_table()})", json.dumps([*texts])


def size(column: str) -> str:
    """In bytes."""
    return f"octet_length({column})" if db.is_postgres() else f"length(CAST({column} AS blob))"


def is_not_ascii(column: str) -> str:
    return f"{size(column)} > length({column})"


def contains_ascii(column: str) -> str:
    """A condition that the column, in any case, holds one parameter: lower-case ASCII text."""
    return f"{'strpos' if db.is_postgres() else 'instr'}(lower({column}), %s) > 0"


def equal_newest_first(column: str, id: str, last: int) -> str:
    """A condition and ORDER BY that read the index on ``(column, id)`` backwards from ``last``.

    They select the rows whose column equals the parameter named ``value``.
    """
    if not db.is_postgres():
        return f"{column} = %(value)s AND {id} <= {last} ORDER BY {id} DESC"
    # Given an equality, PostgreSQL walks all ids for a common value, however long ago it was used.
    return f"""{column} >= %(value)s AND ({column}, {id}) <= (%(value)s, {last})
        ORDER BY {column} DESC, {id} DESC"""


def equal_in_index_order(column: str, value: str) -> str:
    """An equality after which ``ORDER BY column, id`` still reads the index on both."""
    # For the reason in equal_newest_first.
    return f"{column} BETWEEN {value} AND {value}" if db.is_postgres() else f"{column} = {value}"


def indexed_by(index: str) -> str:
    return "" if db.is_postgres() else f"INDEXED BY {index}"


def text_table() -> str:
    """A table whose column ``value`` holds the strings of one parameter, a JSON list."""
    return "json_array_elements_text(%s::json)" if db.is_postgres() else "json_each(%s)"


def rows_for_each_text(select: str, column: str) -> str:
    """A table of the rows of ``select`` whose column is in one parameter, a JSON list of strings.

    It takes one index lookup a string, whatever the table's statistics say.
    """
    if db.is_postgres():
        return f"""{text_table()} AS given(name),
            LATERAL ({select} AND {column} = given.name OFFSET 0) AS found"""
    return f"({select} AND {column} IN (SELECT value FROM {text_table()})) AS found"


def text_rows(*columns: str) -> str:
    """A table with these columns, from one parameter: a JSON list of lists of strings."""
    if db.is_postgres():
        item, rows = "value ->> {}", "json_array_elements(%s::json)"
    else:
        item, rows = "json_extract(value, '$[{}]')", "json_each(%s)"
    selected = ", ".join(f"{item.format(place)} AS {name}" for place, name in enumerate(columns))
    return f"(SELECT {selected} FROM {rows})"


def joined(column: str) -> str:
    """An aggregate that joins ids for ``parse_ids``: one value is faster to fetch than rows."""
    if db.is_postgres():
        return f"string_agg({column}::text, ',')"
    return f"group_concat({column})"


def time_as_text(column: str) -> str:
    """For ``time_zone_setter``, which parses a time many times as fast as Django's loader does."""
    return f"({column})::text" if db.is_postgres() else column


def text_as_time(column: str) -> str:
    """For a time as the connection adapts it. SQLite stores and compares that text."""
    return f"{column}::timestamptz" if db.is_postgres() else column


def stored_time_zone() -> tzinfo:
    """That of ``whole_seconds``. SQLite stores and compares the connection's local time."""
    return UTC if db.is_postgres() else db.time_zone()


def time_zone_setter() -> Callable[[datetime | str], datetime]:
    """A function that makes a fetched time aware.

    SQLite stores the connection's local time, and gives the value of an expression as text.
    """
    zone = db.time_zone()

    def aware(value: datetime | str) -> datetime:
        time = datetime.fromisoformat(value) if isinstance(value, str) else value
        return in_zone(time, zone) if time.tzinfo else time.replace(tzinfo=zone)

    return aware


def parse_ids(text: str | None) -> BitMap64:
    return BitMap64(msgspec.json.decode(f"[{text or ''}]"))


def microseconds_now() -> str:
    """Unix time by the database's own clock, which no test freezes."""
    if db.is_postgres():
        return "extract(epoch FROM statement_timestamp()) * 1000000"
    return "(julianday('now') - 2440587.5) * 86400e6"


def whole_seconds(column: str) -> str:
    if db.is_postgres():
        return f"floor(extract(epoch FROM {column}))::bigint"
    # Cut off the fraction first, since strftime rounds to the millisecond.
    return f"CAST(strftime('%%s', substr({column}, 1, 19)) AS integer)"


def readable_time(column: str) -> str:
    """PostgreSQL stores times that Python cannot load. Those read as the nearest that it can."""
    if not db.is_postgres():
        return column
    first, last = (f"'{limit.isoformat()}'" for limit in time_limits(db.time_zone()))
    return (
        f"CASE WHEN {column} < {first} THEN {first} WHEN {column} > {last} THEN {last} "
        f"ELSE {column} END"
    )
