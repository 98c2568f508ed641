"""Running the store's statements."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from jobs import db
from jobs.db.dedicated import is_behind_pooler

T = TypeVar("T")
Row = dict[str, Any]
Rows = list[tuple[Any, ...]]

CLEAR_OUTPUT = ""
"""As a job's new output, it removes the stored one. ``None`` leaves that as it is."""

# PostgreSQL refuses a statement of a gigabyte, and each side holds several copies of it.
MAX_BATCH_TEXT = 16 * 1024 * 1024

# Seconds that the dispatcher waits for a lock. It then looks after its executors, and tries again.
LOCK_TIMEOUT = 1.0

# A queue's statistics are always stale: it is empty when analysed and holds a million jobs a
# minute later. The worker's statements are written for index look-ups, so other plans are off.
_SETTINGS = (
    "enable_seqscan = off",
    "enable_bitmapscan = off",
    "enable_sort = off",
    "jit = off",
    f"lock_timeout = '{LOCK_TIMEOUT:g}s'",
)
_FOR_TRANSACTION = [db.READ_COMMITTED, *(f"SET LOCAL {setting}" for setting in _SETTINGS)]
_FOR_SESSION = [
    "SET default_transaction_isolation = 'read committed'",
    "SET plan_cache_mode = force_generic_plan",
    *(f"SET {setting}" for setting in _SETTINGS),
]

# By the driver's connection: each prepared statement's EXECUTE, or None behind a pooler.
_prepared: WeakKeyDictionary[Any, dict[str, str] | None] = WeakKeyDictionary()


class Statement(NamedTuple):
    text: str
    parameters: Mapping[str, Any]


def fetch_postgres(*statements: Statement, prepare: bool = False) -> list[Rows]:
    """Run the worker's PostgreSQL statements, and return the rows of each.

    They are one round trip and one transaction, so a frozen worker holds no lock, and PgBouncer is
    free to hand the connection on. ``prepare`` is for the dispatcher's own connection: it changes
    the session's settings and keeps the plans, which halves the database's work.
    """
    connection = db.connection()
    if not connection.get_autocommit():
        # In a caller's transaction the settings would outlive the statements.
        with connection.cursor() as cursor:
            return [_rows(cursor.execute(*statement)) for statement in statements]
    from psycopg import ClientCursor

    parameters = {name: value for _, given in statements for name, value in given.items()}
    texts = [statement.text for statement in statements]
    # Whatever the host's options: only client-side binding can send several statements at once.
    with connection.wrap_database_errors, ClientCursor(connection.connection) as cursor:
        executes = _prepare(cursor, texts) if prepare else None
        setup = [] if executes else _FOR_TRANSACTION
        cursor.execute(";".join([*setup, *(executes or texts)]), parameters)
        for _ in setup:
            cursor.nextset()
        results = [_rows(cursor)]
        while cursor.nextset():
            results.append(_rows(cursor))
    return results


def fetch(postgres_text: str, sqlite_text: str, **parameters: object) -> Rows:
    """Run one of the dispatcher's reads, whose parameters are the same on both databases."""
    if db.is_postgres():
        return fetch_postgres(Statement(postgres_text, parameters), prepare=True)[0]
    return SQLiteCursor().fetch(sqlite_text, **parameters)


def _rows(cursor: Any) -> Rows:
    return cursor.fetchall() if cursor.rownumber is not None else []


def _prepare(cursor: Any, texts: list[str]) -> list[str] | None:
    """The ``EXECUTE`` for each statement, or ``None`` if a pooler may swap the session."""
    raw = cursor.connection
    if raw not in _prepared:
        if not (pooled := is_behind_pooler()):
            cursor.execute(";".join(_FOR_SESSION))
        _prepared[raw] = None if pooled else {}
    if (executes := _prepared[raw]) is None:
        return None
    for text in texts:
        if text not in executes:
            names = list(dict.fromkeys(re.findall(r"%\((\w+)\)s", text)))
            numbered = text % {name: f"${number}" for number, name in enumerate(names, 1)}
            prepared_name = f"backwave_{len(executes)}"
            cursor.execute(f"PREPARE {prepared_name} AS {numbered}")
            executes[text] = f"EXECUTE {prepared_name}({', '.join(f'%({n})s' for n in names)})"
    return [executes[text] for text in texts]


class SQLiteCursor:
    """Runs SQLite statements with rows as dicts, converting times in both directions."""

    def __init__(self) -> None:
        self._connection = db.connection()
        self._cursor: Any = self._connection.cursor()

    def fetch(self, statement: str, **parameters: object) -> Rows:
        rows: Rows = self._cursor.execute(statement, self._bound(parameters)).fetchall()
        return rows

    def fetch_dicts(self, statement: str, **parameters: object) -> list[Row]:
        rows, zone = self.fetch(statement, **parameters), self._connection.timezone
        names = [column[0] for column in self._cursor.description]
        return [
            {
                name: value.replace(tzinfo=zone) if isinstance(value, datetime) else value
                for name, value in zip(names, row, strict=True)
            }
            for row in rows
        ]

    def insert(self, statement: str, row: Row) -> int:
        """Returns the new row's id."""
        id: int = self._cursor.execute(statement, self._bound(row)).lastrowid
        return id

    def write(self, statement: str, rows: list[Row]) -> None:
        if rows:
            self._cursor.executemany(statement, [self._bound(row) for row in rows])

    def _bound(self, row: Row) -> Row:
        adapt = self._connection.ops.adapt_datetimefield_value
        return {name: adapt(v) if isinstance(v, datetime) else v for name, v in row.items()}


def batches(items: Iterable[T], size: int, text_length: Callable[[T], int]) -> Iterator[list[T]]:
    """Lists of up to ``size`` items, cut short where their text is too long for one statement."""
    batch: list[T] = []
    text = 0
    for item in items:
        batch.append(item)
        text += text_length(item)
        if len(batch) == size or text >= MAX_BATCH_TEXT:
            yield batch
            batch, text = [], 0
    if batch:
        yield batch
