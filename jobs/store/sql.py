"""Running the store's statements."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

from jobs import db

T = TypeVar("T")
Row = dict[str, Any]
Rows = list[tuple[Any, ...]]

CLEAR_OUTPUT = ""
"""As a job's new output, it removes the stored one. ``None`` leaves that as it is."""

# PostgreSQL refuses a statement of a gigabyte, and each side holds several copies of it.
MAX_BATCH_TEXT = 16 * 1024 * 1024


class Statement(NamedTuple):
    text: str
    parameters: Mapping[str, Any]


class SQLiteCursor:
    """Runs SQLite statements with rows as dicts, converting times in both directions."""

    def __init__(self) -> None:
        self._connection = db.connection()
        self._cursor: Any = self._connection.cursor()

    def fetch(self, statement: str, **parameters: object) -> Rows:
        rows: Rows = self._cursor.execute(statement, self._bound(parameters)).fetchall()
        return rows

    def fetch_dicts(self, statement: str, **parameters: object) -> list[Row]:
        rows = self.with_zone(self.fetch(statement, **parameters))
        names = [column[0] for column in self._cursor.description]
        return [dict(zip(names, row, strict=True)) for row in rows]

    def with_zone(self, rows: Rows) -> Rows:
        """The rows with their times made aware."""
        zone = self._connection.timezone
        return [
            tuple(v.replace(tzinfo=zone) if isinstance(v, datetime) else v for v in row)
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
