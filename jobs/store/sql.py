"""Running the store's statements."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

from jobs import db

T = TypeVar("T")
Rows = list[tuple[Any, ...]]

# PostgreSQL refuses a statement of a gigabyte, and each side holds several copies of it.
MAX_BATCH_TEXT = 16 * 1024 * 1024

# A queue's statistics are always stale: it is empty when analysed and holds a million jobs a
# minute later. These statements are written for index look-ups, so no other plan is on offer.
_SETTINGS = (
    "enable_seqscan = off",
    "enable_bitmapscan = off",
    "enable_sort = off",
    "jit = off",
    "lock_timeout = '5s'",
)
_PREAMBLE = "".join(f"SET LOCAL {setting};" for setting in _SETTINGS)


class Statement(NamedTuple):
    text: str
    parameters: Mapping[str, Any]


def fetch(*statements: Statement) -> list[Rows]:
    """Run PostgreSQL statements, and return the rows of each.

    They are one round trip and one transaction, so a frozen worker holds no lock, and PgBouncer is
    free to hand the connection on.
    """
    connection = db.connection()
    # In a caller's transaction the settings would outlive the statement, and server-side binding
    # takes only one statement at a time. A worker's own connection has neither.
    plain = connection.in_atomic_block or connection.features.uses_server_side_binding  # type: ignore[attr-defined]
    text = ("" if plain else _PREAMBLE) + ";".join(statement.text for statement in statements)
    parameters = {name: value for _, given in statements for name, value in given.items()}
    with connection.cursor() as cursor:
        cursor.execute(text, parameters)
        for _ in () if plain else _SETTINGS:
            cursor.nextset()
        results = [cursor.fetchall()]
        while cursor.nextset():
            results.append(cursor.fetchall())
    return results


def batches(items: Iterable[T], most: int, length: Callable[[T], int]) -> Iterator[list[T]]:
    """Lists of up to ``most`` items, cut short where their text would burst a statement."""
    batch: list[T] = []
    text = 0
    for item in items:
        batch.append(item)
        text += length(item)
        if len(batch) == most or text >= MAX_BATCH_TEXT:
            yield batch
            batch, text = [], 0
    if batch:
        yield batch


def sqlite_time(moment: datetime) -> str | None:
    return db.connection().ops.adapt_datetimefield_value(moment)
