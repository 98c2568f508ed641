"""Trying again while the database fails."""

import logging
import random
import time
import traceback
from contextlib import suppress

from django.db import Error, connections

from jobs.codec.encoding import error_type_of
from jobs.db.dedicated import error_code, is_lock_timeout

logger = logging.getLogger("jobs.worker")

MAX_RETRY_DELAY = 1.0
LOCK_RETRY_DELAY = 0.01
# Seconds of waiting for a lock before the log hears of it.
QUIET_LOCK_WAIT = 5.0


def close_connections() -> None:
    for connection in connections.all(initialized_only=True):
        with suppress(Error):
            connection.close()


def discard_connections() -> None:
    """Close them and drop Django's objects for them, on which django-tenants keeps its schema."""
    for connection in connections.all(initialized_only=True):
        del connections[connection.alias]
        with suppress(Error):
            connection.close()


class Outage:
    """Backs off while a task keeps failing, and logs each new kind of failure once."""

    def __init__(self, task: str) -> None:
        self._task = task
        self._failures = 0
        self._cause = ""
        self._locked_since: float | None = None

    def failed(self, error: Exception) -> float:
        """Return how many seconds to wait. Unless a lock was the cause, drop the connections."""
        if locked := is_lock_timeout(error):
            self._locked_since = self._locked_since or time.monotonic()
            if time.monotonic() < self._locked_since + QUIET_LOCK_WAIT:
                return LOCK_RETRY_DELAY
        else:
            close_connections()
        # A database's message can quote the row that it refused, payload and all.
        code = error_code(error)
        if not isinstance(error, Error):
            origin = traceback.extract_tb(error.__traceback__)[-1]
            code = f"{origin.filename}:{origin.lineno}"
        cause = error_type_of(error) + (f", {code}" if code else "")
        if cause != self._cause:
            logger.warning("Could not %s (%s). Trying again.", self._task, cause)
        self._cause = cause
        self._failures += 1
        backoff = min(0.05 * 2.0 ** min(self._failures, 10), MAX_RETRY_DELAY)
        return LOCK_RETRY_DELAY if locked else backoff * random.uniform(0.5, 1)

    def ended(self) -> None:
        self._locked_since = None
        if self._failures:
            logger.info("Able to %s again.", self._task)
            self._failures, self._cause = 0, ""
