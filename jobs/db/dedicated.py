"""The lasting connections of a worker's own threads, outside any pool that the host has set up."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from uuid import uuid4

from django.db import Error

from jobs import db

# Without these, a connection to a host that vanished would hang for a quarter of an hour.
_POSTGRES_DEFAULTS = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
}
# Seconds that the dispatcher waits for a lock. It then looks after its executors, and tries again.
LOCK_TIMEOUT = 1.0
_SQLITE_LOCK_TIMEOUT = 30
_LOCK_NOT_AVAILABLE = "55P03"


@contextmanager
def dedicated_connection(*, sqlite_lock_timeout: float | None = None) -> Iterator[None]:
    """Give this thread such a connection for the block."""
    connection = db.connection()
    usual = connection.settings_dict
    options = usual["OPTIONS"]
    if db.is_postgres():
        options = _POSTGRES_DEFAULTS | options
        options = {k: v for k, v in options.items() if k not in ("pool", "server_side_binding")}
    else:
        options = options | {
            "timeout": sqlite_lock_timeout or options.get("timeout", _SQLITE_LOCK_TIMEOUT)
        }
    connection.settings_dict = usual | {"OPTIONS": options, "AUTOCOMMIT": True}
    try:
        with untraced():
            yield
    finally:
        with suppress(Error):
            connection.close()
        connection.settings_dict = usual


@contextmanager
def untraced() -> Iterator[None]:
    """Put the block in an unsampled trace. Sentry starts a trace for each query outside any."""
    if not (sentry := sys.modules.get("sentry_sdk")) or sentry.VERSION.startswith("2."):
        yield
        return
    with sentry.isolation_scope():
        sentry.continue_trace({"sentry-trace": f"{uuid4().hex}-{uuid4().hex[:16]}-0"})
        yield


def is_behind_pooler() -> bool:
    """Whether the PostgreSQL session may change between transactions.

    A pooler makes up the process id that it reports when a client connects.
    """
    connection = db.connection()
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        return bool(cursor.fetchone()[0] != connection.connection.info.backend_pid)


def error_code(error: BaseException) -> str | None:
    """The database's own code for an error that Django raised."""
    cause = error.__cause__
    return getattr(cause, "sqlstate", None) or getattr(cause, "sqlite_errorname", None)


def is_lock_timeout(error: BaseException) -> bool:
    return error_code(error) in (_LOCK_NOT_AVAILABLE, "SQLITE_BUSY")
