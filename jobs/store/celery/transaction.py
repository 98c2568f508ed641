"""The transaction that records Celery's reports: lock and read some tasks, then write changes.

The statements that write take their columns from the rows, so a new column needs only a new key in
``recording``.
"""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NamedTuple

from jobs import db
from jobs.fields import STATE_COLUMNS, TIME_COLUMNS
from jobs.store.celery import statements
from jobs.store.celery.statements import Insert, Update, Whole
from jobs.store.sql import Row, SQLiteCursor
from jobs.times import time_limits

_TIMES = ["expires_at", *(name for name in STATE_COLUMNS if name in TIME_COLUMNS)]


class Write(NamedTuple):
    statement: Insert | Update | Whole
    rows: list[Row]
    """By column name. All have the same columns."""


class PostgresTransaction:
    """A task may be waiting, so each method takes one round trip."""

    def __init__(self, cursor: Any) -> None:
        self.cursor = cursor

    def read(self, task_ids: list[str]) -> tuple[datetime, list[Row]]:
        """The database's time, and each stored task with its job."""
        # A row that does not exist cannot be locked, and a publisher and a worker often race to
        # create it. So the ids are locked first, in one order.
        lock_keys = sorted(set(map(_lock_key, task_ids)))
        self.cursor.execute(
            statements.POSTGRES_BEGIN_AND_READ, {"lock_keys": lock_keys, "task_ids": task_ids}
        )
        while self.cursor.nextset():
            pass
        now, rows = json.loads(self.cursor.fetchone()[0])
        for row in rows or ():
            row.update({name: _parse_time(row[name]) for name in _TIMES if row[name]})
        return datetime.fromisoformat(now), rows or []

    def insert_jobs(self, rows: list[Row]) -> list[int]:
        self.cursor.execute(f"{statements.INSERT_JOBS.postgres(rows)} RETURNING id", [_json(rows)])
        # They are numbered in the order given, but may be returned in any.
        return sorted(id for (id,) in self.cursor.fetchall())

    def commit(self, writes: list[Write]) -> None:
        needed = [write for write in writes if write.rows]
        texts = [statement.postgres(rows) for statement, rows in needed]
        self.cursor.execute(";".join([*texts, "COMMIT"]), [_json(write.rows) for write in needed])


class SQLiteTransaction:
    """The database's write lock covers every task."""

    def __init__(self) -> None:
        self.cursor = SQLiteCursor()

    def read(self, task_ids: list[str]) -> tuple[datetime, list[Row]]:
        rows = self.cursor.fetch_dicts(statements.SQLITE_READ, task_ids=json.dumps(task_ids))
        return db.now(), rows

    def insert_jobs(self, rows: list[Row]) -> list[int]:
        statement = statements.INSERT_JOBS.sqlite(rows)
        return [self.cursor.insert(statement, row) for row in rows]

    def commit(self, writes: list[Write]) -> None:
        for statement, rows in writes:
            if rows:
                self.cursor.write(statement.sqlite(rows), rows)


@contextmanager
def begin() -> Iterator[PostgresTransaction | SQLiteTransaction]:
    """Call ``read``, then ``commit``. It cannot be part of another transaction."""
    connection = db.connection()
    connection.validate_no_atomic_block()
    if not db.is_postgres():
        with db.writing():
            yield SQLiteTransaction()
        return
    from psycopg import ClientCursor

    connection.ensure_connection()
    # Whatever the host's options: only client-side binding can send two statements at once.
    with connection.wrap_database_errors, ClientCursor(connection.connection) as raw:
        try:
            yield PostgresTransaction(raw)
        except BaseException:
            connection.rollback()
            raise


def lock_task_id(task_id: str) -> None:
    """Hold back reports on this id until the caller's transaction ends."""
    if db.is_postgres():
        with db.connection().cursor() as cursor:
            cursor.execute(statements.POSTGRES_LOCK, {"lock_keys": [_lock_key(task_id)]})


def _parse_time(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        # Release 0.1.0 stored times outside the years 1 to 9999.
        first, last = time_limits(db.time_zone())
        return first if text.endswith("BC") else last


def _lock_key(task_id: str) -> int:
    return zlib.crc32(task_id.encode()) >> 1


_json = json.JSONEncoder(default=datetime.isoformat, separators=(",", ":")).encode
