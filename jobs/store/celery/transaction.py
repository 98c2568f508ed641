"""The transaction that records Celery's reports: lock and read some tasks, then write changes."""

import json
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from datetime import datetime
from typing import Any, NamedTuple

from jobs import db
from jobs.store.celery.rows import AttemptRow, JobRow

Row = dict[str, Any]

NO_OUTPUT = ""
"""Clears a job's output, where ``None`` leaves it as it is."""

# The first half of our advisory locks' keys, which keeps them apart from the host's.
LOCK_CLASS = 0x42574365

JOB_COLUMNS = [field.name for field in fields(JobRow)]
TASK_COLUMNS = ["declared", "revoking", "expires_at", "runs"]
_NEW_JOB = ["engine", "wire_name", "queue", "payload", "output", *JOB_COLUMNS]
_NEW_TASK = ["job_id", "task_id", "nesting", "superseded", "obstacle", "later_tags", "message"]
_ATTEMPT = ["job_id", "number", *(field.name for field in fields(AttemptRow))]
_TIMES = [name for name in (*JOB_COLUMNS, *TASK_COLUMNS) if name.endswith("_at")]


class Changes(NamedTuple):
    """Rows by column name. Those of ``jobs`` and ``tasks`` are updates, by ``id``."""

    jobs: list[Row]
    tasks: list[Row]
    new_tasks: list[Row]
    attempts: list[Row]
    tags: list[Row]


class Postgres:
    """Calls two functions, which the migration ``0005_celery_functions`` defines.

    Every task waits for this transaction, so BEGIN and COMMIT share the calls' round trips.
    """

    _INSERT_JOBS = f"""
    INSERT INTO backwave_job ({", ".join(_NEW_JOB)})
    SELECT {", ".join(_NEW_JOB)} FROM json_populate_recordset(NULL::backwave_job, %s) RETURNING id
    """

    def __init__(self, cursor: Any) -> None:
        self.cursor = cursor

    def read(self, task_ids: list[str]) -> tuple[datetime, list[Row]]:
        """The database's time, and each stored task with its job."""
        # A row that does not exist cannot be locked, and a publisher and a worker often race to
        # create it. So the ids are locked first, in one order.
        self.cursor.execute(
            f"BEGIN; SELECT backwave_celery_read({LOCK_CLASS}, %s, %s)",
            [_array(sorted(set(map(_lock_key, task_ids)))), task_ids],
        )
        self.cursor.nextset()
        now, rows = json.loads(self.cursor.fetchone()[0])
        for row in rows or ():
            row.update({name: datetime.fromisoformat(row[name]) for name in _TIMES if row[name]})
        return datetime.fromisoformat(now), rows or []

    def insert_jobs(self, rows: list[Row]) -> list[int]:
        self.cursor.execute(self._INSERT_JOBS, [_json(rows)])
        # They are numbered in the order given, but may be returned in any.
        return sorted(id for (id,) in self.cursor.fetchall())

    def finish(self, changes: Changes) -> None:
        updated = [_array(row["id"] for row in rows) for rows in (changes.jobs, changes.tasks)]
        self.cursor.execute(
            "SELECT backwave_celery_write(%s, %s, %s, %s, %s, %s, %s); COMMIT",
            [*updated, *(_json(rows) if rows else None for rows in changes)],
        )


def _insert(table: str, columns: list[str]) -> str:
    slots = ", ".join(f"%({name})s" for name in columns)
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({slots})"


def _assignments(columns: list[str]) -> str:
    return ", ".join(f"{name} = %({name})s" for name in columns)


class SQLite:
    """The same as PostgreSQL's two functions. The write lock covers every task."""

    _READ = f"""
    SELECT t.id, t.task_id, t.nesting, t.job_id, t.superseded,
        {", ".join(TASK_COLUMNS)}, {", ".join(JOB_COLUMNS)}
    FROM backwave_job j JOIN backwave_celerytask t ON t.job_id = j.id
    WHERE t.task_id IN (SELECT value FROM json_each(%s))
    """
    _INSERT_JOB = _insert("backwave_job", _NEW_JOB)
    _WRITES = (
        f"""UPDATE backwave_job SET {_assignments(JOB_COLUMNS)},
            output = nullif(coalesce(%(output)s, output), '') WHERE id = %(id)s""",
        f"UPDATE backwave_celerytask SET {_assignments(TASK_COLUMNS)} WHERE id = %(id)s",
        _insert("backwave_celerytask", _NEW_TASK + TASK_COLUMNS),
        f"""{_insert("backwave_attempt", _ATTEMPT)} ON CONFLICT (job_id, number) DO UPDATE
            SET {_assignments(["finished_at", "outcome", "error_type", "warnings", "error"])}""",
        f"{_insert('backwave_tag', ['job_id', 'key', 'value'])} ON CONFLICT DO NOTHING",
    )

    def __init__(self, cursor: Any) -> None:
        self.cursor = cursor

    def read(self, task_ids: list[str]) -> tuple[datetime, list[Row]]:
        self.cursor.execute(self._READ, [json.dumps(task_ids)])
        names, zone = [column[0] for column in self.cursor.description], self.cursor.db.timezone
        rows = [dict(zip(names, values, strict=True)) for values in self.cursor.fetchall()]
        for row in rows:
            row.update({name: row[name].replace(tzinfo=zone) for name in _TIMES if row[name]})
        return db.now(), rows

    def insert_jobs(self, rows: list[Row]) -> list[int]:
        return [self.cursor.execute(self._INSERT_JOB, self._bound(row)).lastrowid for row in rows]

    def finish(self, changes: Changes) -> None:
        for statement, rows in zip(self._WRITES, changes, strict=True):
            if rows:
                self.cursor.executemany(statement, [self._bound(row) for row in rows])

    def _bound(self, row: Row) -> Row:
        adapt = self.cursor.db.ops.adapt_datetimefield_value
        return {name: adapt(v) if isinstance(v, datetime) else v for name, v in row.items()}


@contextmanager
def transaction() -> Iterator[Postgres | SQLite]:
    """Call ``read``, then ``finish``. It commits, so it cannot be part of another transaction."""
    connection = db.connection()
    connection.validate_no_atomic_block()
    if connection.vendor != "postgresql":
        with db.writing(), connection.cursor() as cursor:
            yield SQLite(cursor)
        return
    from psycopg import ClientCursor

    connection.ensure_connection()
    # Whatever the host's options: only client-side binding can send two statements at once.
    with connection.wrap_database_errors, ClientCursor(connection.connection) as raw:
        try:
            yield Postgres(raw)
        except BaseException:
            connection.rollback()
            raise


def lock_task_id(task_id: str) -> None:
    """Hold back reports on this id until the caller's transaction ends."""
    if db.is_postgres():
        with db.connection().cursor() as cursor:
            cursor.execute(f"SELECT pg_advisory_xact_lock({LOCK_CLASS}, %s)", [_lock_key(task_id)])


def _lock_key(task_id: str) -> int:
    return zlib.crc32(task_id.encode()) >> 1


def _array(numbers: Iterable[int]) -> str:
    return f"{{{','.join(map(str, numbers))}}}"


_json = json.JSONEncoder(default=datetime.isoformat, separators=(",", ":")).encode
