"""Running statements: several in one round trip, and with kept plans for a dispatcher."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from django.db.backends.base.base import BaseDatabaseWrapper
from psycopg import ClientCursor

from jobs import db
from jobs.db.dedicated import LOCK_TIMEOUT, dedicated_connection, is_behind_pooler
from jobs.store.statements import Call, Rows

# Seconds that a worker may stand still inside a transaction, or leave a long reply unread.
FROZEN_TIMEOUT = 5

# A queue's statistics are always stale: it is empty when analysed and holds a million jobs a
# minute later. The worker's statements are written for index look-ups, so other plans are off.
_PLANNING = {
    **dict.fromkeys(("enable_seqscan", "enable_bitmapscan", "enable_sort", "jit"), "off"),
    "max_parallel_workers_per_gather": "0",
}
_SETTINGS = (
    *(f"{name} = {value}" for name, value in _PLANNING.items()),
    f"idle_in_transaction_session_timeout = '{FROZEN_TIMEOUT}s'",
    f"lock_timeout = '{LOCK_TIMEOUT:g}s'",
)
_FOR_TRANSACTION = [db.READ_COMMITTED, *(f"SET LOCAL {setting}" for setting in _SETTINGS)]
# A caller's transaction gets its own values back.
_BORROW = [
    "SELECT "
    + ", ".join(
        f"set_config('backwave.{name}', current_setting('{name}'), true), "
        f"set_config('{name}', '{value}', true)"
        for name, value in _PLANNING.items()
    )
]
_GIVE_BACK = [
    "SELECT "
    + ", ".join(
        f"set_config('{name}', current_setting('backwave.{name}'), true)" for name in _PLANNING
    )
]
_FOR_SESSION = [
    "SET default_transaction_isolation = 'read committed'",
    "SET plan_cache_mode = force_generic_plan",
    # A claim commits only once its rows are sent, and large payloads overfill the socket's buffers.
    f"SET tcp_user_timeout = '{FROZEN_TIMEOUT}s'",
    *(f"SET {setting}" for setting in _SETTINGS),
]


def as_json(value: object) -> str:
    # msgspec takes no subclass of datetime, such as a frozen clock's.
    return msgspec.json.encode(value, enc_hook=datetime.isoformat).decode()


class Query(NamedTuple):
    text: str
    parameters: Mapping[str, Any]


@dataclass
class _Session:
    """A dispatcher's own session, which has the settings for good."""

    connection: object = None
    """The driver's. Django replaces it after an outage."""
    is_direct: bool = False
    """Behind a pooler, the next transaction may go to another session."""
    prepared: dict[str, str] = field(default_factory=dict)
    """The ``EXECUTE`` for each text. Planning a claim costs about as much as running it."""


_sessions: dict[BaseDatabaseWrapper, _Session] = {}


@contextmanager
def dispatching() -> Iterator[None]:
    connection = db.connection()
    _sessions[connection] = _Session()
    try:
        with dedicated_connection():
            yield
    finally:
        del _sessions[connection]


@contextmanager
def transaction() -> Iterator[None]:
    """If the worker freezes inside, PostgreSQL ends its session, and so frees the locks."""
    connection = db.connection()
    needs_settings = connection.get_autocommit() and not _own_session(connection)
    with db.atomic(sqlite_mode="IMMEDIATE"):
        if needs_settings:
            with _cursor(connection) as cursor:
                cursor.execute(";".join(_FOR_TRANSACTION))
        yield


def run(*calls: Call) -> list[Rows]:
    queries = [
        Query(statement.postgres, {**given, "items": items and as_json(items)})
        if statement.postgres and items != []
        else None
        for statement, items, given in calls
    ]
    results = iter(fetch(*filter(None, queries)))
    return [next(results) if query else [] for query in queries]


def fetch(*queries: Query) -> list[Rows]:
    """The rows of each.

    They are one round trip and one transaction, so no lock waits for the worker's next step, and
    PgBouncer can hand the connection on.
    """
    if not queries:
        return []
    connection, now = db.connection(), db.test_time()
    is_outermost, session = connection.get_autocommit(), _own_session(connection)
    setup, ending = (_FOR_TRANSACTION, []) if is_outermost else (_BORROW, _GIVE_BACK)
    if session:
        setup, ending = [], []
    with _cursor(connection) as cursor:
        bound = [
            cursor.mogrify(_prepared(session, cursor, text), {"now": now, **parameters})
            for text, parameters in queries
        ]
        cursor.execute(";".join([*setup, *bound, *ending]))
        results = [_rows(cursor)]
        while cursor.nextset():
            results.append(_rows(cursor))
    return results[len(setup) :][: len(queries)]


@contextmanager
def _cursor(connection: BaseDatabaseWrapper) -> Iterator[ClientCursor[Any]]:
    # Whatever the host's options: only client-side binding can send several statements at once.
    with connection.wrap_database_errors, ClientCursor(connection.connection) as cursor:
        yield cursor


def _rows(cursor: ClientCursor[Any]) -> Rows:
    return cursor.fetchall() if cursor.rownumber is not None else []


def _own_session(connection: BaseDatabaseWrapper) -> _Session | None:
    session = _sessions.get(connection)
    if session and session.connection is not connection.connection:
        if not connection.get_autocommit():
            return None  # A rollback would undo the settings.
        session = _Session(connection.connection, is_direct=not is_behind_pooler())
        if session.is_direct:
            with _cursor(connection) as cursor:
                cursor.execute(";".join(_FOR_SESSION))
        _sessions[connection] = session
    return session if session and session.is_direct else None


def _prepared(session: _Session | None, cursor: ClientCursor[Any], text: str) -> str:
    if not session or text.startswith("LOCK"):  # It has no plan.
        return text
    if text not in session.prepared:
        name = f"backwave_{len(session.prepared)}"
        parameters = list(dict.fromkeys(re.findall(r"%\((\w+)\)s", text)))
        numbers = {each: f"${number}" for number, each in enumerate(parameters, 1)}
        cursor.execute(f"PREPARE {name} AS {text % numbers}")
        listed = ", ".join(f"%({each})s" for each in parameters)
        session.prepared[text] = f"EXECUTE {name}({listed})" if listed else f"EXECUTE {name}"
    return session.prepared[text]
