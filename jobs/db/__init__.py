"""The jobs' database: its connection, its clock and its write transactions."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime, tzinfo

from django.db import connections, router, transaction
from django.db.backends.base.base import BaseDatabaseWrapper

from jobs.conf import config

READ_COMMITTED = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED"
# Seconds that a process may stand still in ``writing()``. PostgreSQL then frees its locks.
IDLE_TIMEOUT = 60

follows_python_clock = False
"""Set by ``jobs.testing``, so that a test can freeze or move the time on PostgreSQL too."""
real_names: dict[str, object] = {}
"""The name of each database by its alias, before any test runner replaced it."""

lock_timeout: ContextVar[float | None] = ContextVar("backwave_lock_timeout", default=None)
"""Seconds after which ``writing()`` gives up on a lock of PostgreSQL's, on this thread."""


def alias() -> str:
    return config().database


def connection() -> BaseDatabaseWrapper:
    return connections[alias()]


def is_postgres() -> bool:
    return connection().vendor == "postgresql"


def is_migrated_here(using: str) -> bool:
    """Whether the ``migrate`` under way is for our tables, and not, say, a tenant's schema."""
    return using == alias() and router.allow_migrate(using, "backwave")


def time_zone() -> tzinfo:
    """The zone in which the connection stores and returns times."""
    return connection().timezone or UTC


def is_test_database() -> bool:
    return bool(connection().settings_dict["NAME"] != real_names[alias()])


def test_time() -> datetime | None:
    """Python's time, if that stands in for PostgreSQL's. Statements take it as a parameter."""
    return datetime.now(UTC) if follows_python_clock and is_test_database() else None


def now() -> datetime:
    """The one clock that all hosts agree on: PostgreSQL's, or that of SQLite's only machine."""
    if test_time() or not is_postgres():
        return datetime.now(UTC)
    with connection().cursor() as cursor:
        cursor.execute("SELECT statement_timestamp()")
        moment: datetime = cursor.fetchone()[0]
    return moment


@contextmanager
def writing() -> Iterator[None]:
    """``atomic()`` for a transaction that writes.

    SQLite fails a transaction at once, without waiting, if it starts as a reader and finds that
    another has written since. So this takes the write lock first, whatever the host's options.

    On PostgreSQL it is READ COMMITTED, whatever the default. Our writes lock a row and then read
    its latest version, which the stricter levels refuse. A caller's transaction keeps its level.
    """
    outermost = connection().get_autocommit()
    with atomic(sqlite_mode="IMMEDIATE"):
        if outermost and is_postgres():
            limits = {
                "idle_in_transaction_session_timeout": IDLE_TIMEOUT,
                "lock_timeout": lock_timeout.get(),
            }
            settings = [f"SET LOCAL {name} = '{s:g}s'" for name, s in limits.items() if s]
            with connection().cursor() as cursor:
                cursor.execute(";".join([READ_COMMITTED, *settings]))
        yield


def must_pause_between_batches() -> bool:
    """SQLite does not queue its writers, so one that never pauses would starve the others.

    Inside a caller's transaction the lock stays held, and a pause would only hold it longer.
    """
    return not is_postgres() and not connection().in_atomic_block


@contextmanager
def writing_batch() -> Iterator[None]:
    """``writing()`` for one batch of many. On SQLite it then pauses for as long as it took."""
    with writing():
        started = time.monotonic()
        yield
    if must_pause_between_batches():
        time.sleep(time.monotonic() - started)


@contextmanager
def atomic(*, sqlite_mode: str) -> Iterator[None]:
    """``atomic()`` on the jobs' database, which on SQLite says ``BEGIN <sqlite_mode>``."""
    wrapper = connection()
    with ExitStack() as stack:
        if wrapper.vendor == "sqlite":
            wrapper.ensure_connection()
            options = vars(wrapper)
            usual, options["transaction_mode"] = options["transaction_mode"], sqlite_mode
            stack.callback(options.update, transaction_mode=usual)
        stack.enter_context(transaction.atomic(using=wrapper.alias))
        yield


def analyze(table: str) -> None:
    """Refresh PostgreSQL's statistics for a table that has just grown."""
    if is_postgres():
        with connection().cursor() as cursor:
            cursor.execute(f"ANALYZE (SKIP_LOCKED) {table}")
