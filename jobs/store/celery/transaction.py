"""The transaction that records Celery's reports: lock and read some tasks, then write changes."""

import json
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NamedTuple

from jobs import db
from jobs.fields import STATE_COLUMNS, TIME_COLUMNS
from jobs.store import postgres, sqlite
from jobs.store.sql import Row, SQLiteCursor
from jobs.times import time_limits

_TIMES = ["expires_at", *(name for name in STATE_COLUMNS if name in TIME_COLUMNS)]


class Changes(NamedTuple):
    """Rows by column name. Those of ``jobs`` and ``tasks`` are updates, by ``id``."""

    jobs: list[Row]
    tasks: list[Row]
    new_tasks: list[Row]
    attempts: list[Row]
    tags: list[Row]


class PostgresTransaction:
    def __init__(self, cursor: Any) -> None:
        self.cursor = cursor

    def read(self, task_ids: list[str]) -> tuple[datetime, list[Row]]:
        """The database's time, and each stored task with its job."""
        # A row that does not exist cannot be locked, and a publisher and a worker often race to
        # create it. So the ids are locked first, in one order.
        lock_keys = _array(sorted(set(map(_lock_key, task_ids))))
        self.cursor.execute(
            postgres.BEGIN_AND_READ_CELERY_TASKS, {"lock_keys": lock_keys, "task_ids": task_ids}
        )
        self.cursor.nextset()
        now, rows = json.loads(self.cursor.fetchone()[0])
        for row in rows or ():
            row.update({name: _parse_time(row[name]) for name in _TIMES if row[name]})
        return datetime.fromisoformat(now), rows or []

    def insert_jobs(self, rows: list[Row]) -> list[int]:
        self.cursor.execute(postgres.INSERT_CELERY_JOBS, {"jobs": _json(rows)})
        # They are numbered in the order given, but may be returned in any.
        return sorted(id for (id,) in self.cursor.fetchall())

    def commit(self, changes: Changes) -> None:
        self.cursor.execute(
            postgres.WRITE_CELERY_CHANGES_AND_COMMIT,
            {
                "job_ids": _array(row["id"] for row in changes.jobs),
                "task_ids": _array(row["id"] for row in changes.tasks),
                **{name: _json(rows) if rows else None for name, rows in changes._asdict().items()},
            },
        )


class SQLiteTransaction:
    """The database's write lock covers every task."""

    def __init__(self) -> None:
        self.cursor = SQLiteCursor()

    def read(self, task_ids: list[str]) -> tuple[datetime, list[Row]]:
        rows = self.cursor.fetch_dicts(sqlite.READ_CELERY_TASKS, task_ids=json.dumps(task_ids))
        return db.now(), rows

    def insert_jobs(self, rows: list[Row]) -> list[int]:
        return [self.cursor.insert(sqlite.INSERT_JOB, row) for row in rows]

    def commit(self, changes: Changes) -> None:
        self.cursor.write(sqlite.UPDATE_JOB, changes.jobs)
        self.cursor.write(sqlite.UPDATE_CELERY_TASK, changes.tasks)
        self.cursor.write(sqlite.INSERT_CELERY_TASK, changes.new_tasks)
        self.cursor.write(sqlite.UPSERT_CELERY_ATTEMPT, changes.attempts)
        self.cursor.write(sqlite.INSERT_TAG, changes.tags)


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
            cursor.execute(postgres.LOCK_CELERY_TASK_ID, {"lock_key": _lock_key(task_id)})


def _parse_time(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        # Release 0.1.0 stored times outside the years 1 to 9999.
        first, last = time_limits(db.time_zone())
        return first if text.endswith("BC") else last


def _lock_key(task_id: str) -> int:
    return zlib.crc32(task_id.encode()) >> 1


def _array(numbers: Iterable[int]) -> str:
    return f"{{{','.join(map(str, numbers))}}}"


_json = json.JSONEncoder(default=datetime.isoformat, separators=(",", ":")).encode
