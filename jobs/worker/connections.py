"""Database connections: the worker's own, and those that handlers leave behind."""

import logging
import random
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from django.db import Error, connections

from jobs import db
from jobs.encoding import error_type_of

logger = logging.getLogger("jobs.worker")

MAX_RETRY_DELAY = 2.0

# Without these, a connection to a host that vanished would hang for a quarter of an hour.
_POSTGRES_DEFAULTS = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
}


@contextmanager
def own_connection() -> Iterator[None]:
    """Give a thread of the worker a lasting connection, outside the pool that handlers use."""
    connection = db.connection()
    options = connection.settings_dict["OPTIONS"]
    if db.is_postgres():
        options = _POSTGRES_DEFAULTS | options
        options = {k: v for k, v in options.items() if k not in ("pool", "server_side_binding")}
    else:
        options = {"timeout": 30} | options
    connection.settings_dict = connection.settings_dict | {"OPTIONS": options, "AUTOCOMMIT": True}
    try:
        yield
    finally:
        close_connections()


def driver_parameters() -> dict[str, Any]:
    """What the driver needs for another connection like this thread's."""
    parameters = db.connection().get_connection_params()
    return {name: value for name, value in parameters.items() if isinstance(value, str | int)}


def close_connections() -> None:
    for connection in connections.all(initialized_only=True):
        with suppress(Error):
            connection.close()


def recycle_connections() -> None:
    """Do between jobs what Django does between requests, and never reuse a dead connection."""
    for connection in connections.all(initialized_only=True):
        connection.queries_log.clear()
        with suppress(Error):
            if connection.in_atomic_block:
                # A handler left a transaction open, which the next job must not inherit.
                del connections[connection.alias]
                connection.close()
            elif connection.connection is not None:
                connection.health_check_enabled = True
                connection.close_if_unusable_or_obsolete()


class Outage:
    """Backs off while a task keeps failing, and logs each new kind of failure once."""

    def __init__(self, task: str) -> None:
        self._task = task
        self._failures = 0
        self._cause = ""

    def failed(self, error: Exception) -> float:
        """Drop this thread's connections, and return how many seconds to wait."""
        close_connections()
        # A database's message can quote the row that it refused, payload and all.
        code = getattr(error.__cause__, "sqlstate", None)
        code = code or getattr(error.__cause__, "sqlite_errorname", None)
        if not isinstance(error, Error):
            origin = traceback.extract_tb(error.__traceback__)[-1]
            code = f"{origin.filename}:{origin.lineno}"
        cause = error_type_of(error) + (f", {code}" if code else "")
        if cause != self._cause:
            logger.warning("Could not %s (%s). Trying again.", self._task, cause)
        self._cause = cause
        self._failures += 1
        return min(0.05 * 2.0 ** min(self._failures, 10), MAX_RETRY_DELAY) * random.uniform(0.5, 1)

    def ended(self) -> None:
        if self._failures:
            logger.info("Able to %s again.", self._task)
            self._failures, self._cause = 0, ""
