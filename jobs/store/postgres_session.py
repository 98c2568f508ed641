"""Running the worker's statements on PostgreSQL: in one round trip, and prepared where possible."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

from django.db.backends.base.base import BaseDatabaseWrapper

from jobs import db
from jobs.db.dedicated import is_behind_pooler
from jobs.store.sql import Row, Rows, SQLiteCursor, Statement

if TYPE_CHECKING:
    from jobs.store.postgres_prepared import PreparedStatements

# Seconds that the dispatcher waits for a lock. It then looks after its executors, and tries again.
LOCK_TIMEOUT = 1.0
# Seconds that a worker may stand still inside a transaction, or leave a long reply unread.
FROZEN_TIMEOUT = 5

# A queue's statistics are always stale: it is empty when analysed and holds a million jobs a
# minute later. The worker's statements are written for index look-ups, so other plans are off.
_SETTINGS = (
    "enable_seqscan = off",
    "enable_bitmapscan = off",
    "enable_sort = off",
    "jit = off",
    f"idle_in_transaction_session_timeout = '{FROZEN_TIMEOUT}s'",
    f"lock_timeout = '{LOCK_TIMEOUT:g}s'",
)
_FOR_TRANSACTION = [db.READ_COMMITTED, *(f"SET LOCAL {setting}" for setting in _SETTINGS)]
_FOR_SESSION = [
    "SET default_transaction_isolation = 'read committed'",
    "SET plan_cache_mode = force_generic_plan",
    # A claim commits only once its rows are sent, and large payloads overfill the socket's buffers.
    f"SET tcp_user_timeout = '{FROZEN_TIMEOUT}s'",
    *(f"SET {setting}" for setting in _SETTINGS),
]


def fetch_postgres(*statements: Statement, prepare: bool = False) -> list[Rows]:
    """Run the worker's PostgreSQL statements, and return the rows of each.

    They are one round trip and one transaction, so no lock waits for the worker's next step, and
    PgBouncer can hand the connection on. ``prepare`` is for the dispatcher's own connection: it
    changes the session's settings and keeps the plans, since planning costs about as much as a run.
    """
    connection = db.connection()
    in_transaction = not connection.get_autocommit()
    if db.follows_python_clock:
        statements = tuple(Statement(db.on_clock(text), given) for text, given in statements)
    elif (prepare or in_transaction) and (session := _session(connection, start=prepare)):
        with connection.wrap_database_errors:
            return list(session.stream(statements))
    if in_transaction:
        # In a caller's transaction the settings would outlive the statements.
        with connection.cursor() as cursor:
            return [_rows(cursor.execute(*statement)) for statement in statements]
    from psycopg import ClientCursor

    # Whatever the host's options: only client-side binding can send several statements at once.
    with connection.wrap_database_errors, ClientCursor(connection.connection) as cursor:
        bound = [cursor.mogrify(*statement) for statement in statements]
        cursor.execute(";".join([*_FOR_TRANSACTION, *bound]))
        for _ in _FOR_TRANSACTION:
            cursor.nextset()
        results = [_rows(cursor)]
        while cursor.nextset():
            results.append(_rows(cursor))
    return results


def stream_postgres(*statements: Statement) -> Iterator[Rows]:
    """``fetch_postgres`` for the dispatcher. On a direct connection, rows come as they arrive."""
    connection = db.connection()
    if not db.follows_python_clock and (session := _session(connection, start=True)):
        with connection.wrap_database_errors:
            yield from session.stream(statements)
    else:
        yield from fetch_postgres(*statements)


def fetch(postgres_text: str, sqlite_text: str, **parameters: object) -> Rows:
    """Run one of the dispatcher's reads, whose parameters are the same on both databases."""
    if db.is_postgres():
        return fetch_postgres(Statement(postgres_text, parameters), prepare=True)[0]
    return SQLiteCursor().fetch(sqlite_text, **parameters)


class ForEach(NamedTuple):
    """A statement for a list: on PostgreSQL once, with ``items`` as JSON; on SQLite for each."""

    postgres_text: str
    sqlite_text: str
    items: list[Row]
    shared: Mapping[str, object] = {}


def run_for_each(*calls: ForEach) -> list[Rows]:
    """The rows of each. On the dispatcher's own connection, they take one round trip."""
    if not db.is_postgres():
        cursor, now = SQLiteCursor(), {"now": db.now()}
        return [
            [row for item in items for row in cursor.fetch(text, **now | item | {**shared})]
            for _, text, items, shared in calls
        ]
    statements = [
        Statement(text, {"items": json.dumps(items, default=datetime.isoformat), **shared})
        for text, _, items, shared in calls
        if items
    ]
    results = iter(fetch_postgres(*statements) if statements else ())
    return [next(results) if call.items else [] for call in calls]


@contextmanager
def worker_transaction() -> Iterator[None]:
    """``db.writing()`` for a worker that locks what other workers need, over several round trips.

    If the worker freezes meanwhile, PostgreSQL ends its session, and so frees the locks.
    """
    connection = db.connection()
    is_outermost = connection.get_autocommit()
    with db.atomic(sqlite_mode="IMMEDIATE"):
        if is_outermost and db.is_postgres() and not _session(connection):
            from psycopg import ClientCursor

            with connection.wrap_database_errors, ClientCursor(connection.connection) as cursor:
                cursor.execute(";".join(_FOR_TRANSACTION))
        yield


def _rows(cursor: Any) -> Rows:
    return cursor.fetchall() if cursor.rownumber is not None else []


# By Django's connection: the driver's connection that was looked at, and its statements.
_sessions: "WeakKeyDictionary[BaseDatabaseWrapper, tuple[object, PreparedStatements | None]]"
_sessions = WeakKeyDictionary()


def _session(
    connection: BaseDatabaseWrapper, *, start: bool = False
) -> "PreparedStatements | None":
    """``None`` unless this is a dispatcher's connection, which has the settings for good.

    Behind a pooler it never has, since the next transaction may go to another session.
    """
    known, session = _sessions.get(connection, (False, None))
    if known is connection.connection:
        return session
    if not (start and connection.get_autocommit()):
        return None
    session = None
    if not is_behind_pooler():
        from jobs.store.postgres_prepared import PreparedStatements

        with connection.wrap_database_errors:
            connection.connection.execute(";".join(_FOR_SESSION))
        session = PreparedStatements(connection.connection)
    _sessions[connection] = connection.connection, session
    return session
