"""Running statements, with times and lists converted in both directions."""

import json
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Any

from jobs import db
from jobs.db.dedicated import LOCK_TIMEOUT, dedicated_connection
from jobs.store.statements import Call, Row, Rows


def transaction() -> AbstractContextManager[None]:
    return db.writing()


def dispatching() -> AbstractContextManager[None]:
    return dedicated_connection(sqlite_lock_timeout=LOCK_TIMEOUT)


def run(*calls: Call) -> list[Rows]:
    cursor, now = Cursor(), db.now()
    return [
        [
            row
            for item in ([{}] if items is None else items)
            for row in cursor.fetch(statement.sqlite, **{"now": now, **item, **given})
        ]
        for statement, items, given in calls
    ]


class Cursor:
    def __init__(self) -> None:
        self._connection = db.connection()
        self._cursor: Any = self._connection.cursor()

    def fetch(self, statement: str, /, **parameters: object) -> Rows:
        zone = self._connection.timezone
        return [
            tuple(v.replace(tzinfo=zone) if isinstance(v, datetime) else v for v in row)
            for row in self._cursor.execute(statement, self._bound(parameters)).fetchall()
        ]

    def insert(self, statement: str, row: Row) -> int:
        """Returns the new row's id."""
        id: int = self._cursor.execute(statement, self._bound(row)).lastrowid
        return id

    def write(self, statement: str, rows: Iterable[Row]) -> None:
        if bound := [self._bound(row) for row in rows]:
            self._cursor.executemany(statement, bound)

    def _bound(self, row: Mapping[str, object]) -> Row:
        return {
            name: self._adapted(value) if isinstance(value, datetime | list) else value
            for name, value in row.items()
        }

    def _adapted(self, value: datetime | list[object]) -> str | None:
        if isinstance(value, list):
            return json.dumps(value)
        return self._connection.ops.adapt_datetimefield_value(value)
