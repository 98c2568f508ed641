"""How a feature gives its SQL to ``Store.run``, and how long a statement may be."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
Row = dict[str, Any]
Rows = list[tuple[Any, ...]]

# PostgreSQL refuses a statement of a gigabyte, and each side holds several copies of it.
MAX_BATCH_TEXT = 16 * 1024 * 1024

NOW = "coalesce(%(now)s::timestamptz, statement_timestamp())"
"""The time, in a statement for PostgreSQL. One for SQLite says ``%(now)s``."""
CLOCK = "coalesce(%(now)s::timestamptz, clock_timestamp())"
"""``NOW`` after a wait for a lock: all statements of a round trip share a statement_timestamp()."""


class Statement(NamedTuple):
    """The same work for each database, with named parameters. An empty text does nothing.

    A list is an array to PostgreSQL, and JSON to SQLite.
    """

    postgres: str
    sqlite: str

    @classmethod
    def shared(cls, sqlite: str) -> "Statement":
        """For a text that differs only in its time, and in SQLite's ``INDEXED BY``."""
        return cls(for_postgres(sqlite), sqlite)

    def once(self, **parameters: object) -> "Call":
        return Call(self, None, parameters)

    def each(self, items: list[Row], **parameters: object) -> "Call":
        """PostgreSQL runs it once, with the JSON ``%(items)s``. SQLite runs it for each item."""
        return Call(self, items, parameters)


def for_postgres(sqlite: str) -> str:
    return re.sub(r" INDEXED BY \w+", "", sqlite).replace("%(now)s", NOW)


class Call(NamedTuple):
    statement: Statement
    items: list[Row] | None
    parameters: Mapping[str, object]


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
