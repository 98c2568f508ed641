"""Handlers' connections to PostgreSQL, which an executor reuses through Django's pool."""

import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from typing import Any

import psycopg
from django.db import connections
from psycopg import sql

logger = logging.getLogger("jobs.worker")

FOR_EVER = timedelta(days=365).total_seconds()
# Seconds after which one more idle connection is closed, unless CONN_MAX_AGE asks for longer.
MAX_IDLE = 2.0
# DISCARD ALL, which cannot share a round trip. It keeps only the plans, which hold no state.
_RESET = """CLOSE ALL; SET SESSION AUTHORIZATION DEFAULT; RESET ALL; DEALLOCATE ALL; UNLISTEN *;
    SELECT pg_advisory_unlock_all(); DISCARD TEMP; DISCARD SEQUENCES"""
# PostgreSQL gives a failed start-up no code. These are its words and PgBouncer's for being full.
_FULL = ("too many clients", "too many connections", "connection slots", "no more connections")


@contextmanager
def reusing_connections() -> Iterator[None]:
    """A database that has a pool of the host's own is left as it is."""
    with ExitStack() as stack:
        for alias in connections:
            fresh = connections.create_connection(alias)
            if fresh.vendor == "postgresql" and not fresh.settings_dict["OPTIONS"].get("pool"):
                pooled = _Pooled(fresh)
                stack.callback(pooled.close)
                # The pool's threads and sockets stay with the executor.
                os.register_at_fork(after_in_child=pooled.bypass)
        yield


class _Pooled:
    def __init__(self, wrapper: Any) -> None:
        self._wrapper, self._settings = wrapper, wrapper.settings_dict
        self._age = self._settings["CONN_MAX_AGE"]
        self._is_behind_pooler = self._has_said_full = False
        self._error: psycopg.OperationalError | None = None
        self._usual = self._settings["OPTIONS"]
        self._set_up = sql.SQL("SET TIME ZONE {}").format(wrapper.timezone_name)
        if role := self._usual.get("assume_role"):
            self._set_up += sql.SQL("; SET ROLE {}").format(role)
        self._reset = (sql.SQL(f"{_RESET}; ") + self._set_up).as_bytes()
        lifetime = FOR_EVER if self._age is None else self._age
        options = {
            "min_size": 0,
            # A thread of a handler's own may never give its connection back.
            "max_size": sys.maxsize,
            "max_idle": lifetime or MAX_IDLE,
            "max_lifetime": lifetime or 3600,
            "timeout": FOR_EVER,
            "reconnect_timeout": 1,
            "reconnect_failed": self._on_failure,
            "reset": self._reset_session,
            "connection_class": type("Connector", (), {"connect": self._connect}),
        }
        self._settings |= {"CONN_MAX_AGE": 0, "CONN_HEALTH_CHECKS": True}
        # To set the role, Django would ask the pool for a connection while the pool waits for it.
        self._settings["OPTIONS"] = self._usual | {"pool": options, "assume_role": None}
        # It would warn of each try while the database is full.
        logging.getLogger("psycopg.pool").setLevel(logging.ERROR)

    def bypass(self) -> None:
        self._settings["OPTIONS"] = self._usual

    def close(self) -> None:
        self._wrapper.close_pool()

    def _connect(self, *_: object, **given: Any) -> psycopg.Connection[Any]:
        try:
            # Asked anew, since a backend may give a password that expires.
            connection = psycopg.connect(**given | self._wrapper.get_connection_params())
        except psycopg.OperationalError as error:
            self._error = error
            if self._is_full() and not self._has_said_full:
                self._has_said_full = True
                message = "The database %r has no connection left, so jobs wait for one."
                logger.warning(message, self._wrapper.alias)
            raise
        connection.execute(self._set_up)
        # A pooler makes up the process id that it reports when a client connects.
        row = connection.execute("SELECT pg_backend_pid()").fetchone()
        self._is_behind_pooler = row != (connection.info.backend_pid,)
        if self._is_behind_pooler and self._age == 0:
            # Only the pooler knows whether it lends a session or a transaction, so it resets.
            self.bypass()
        return connection

    def _reset_session(self, connection: psycopg.Connection[Any]) -> None:
        connection.autocommit = True
        connection.isolation_level = connection.read_only = connection.deferrable = None
        if not self._is_behind_pooler:
            connection.execute(self._reset)

    def _on_failure(self, pool: Any) -> None:
        """Jobs wait while the database is full. Any other cause fails them, as without a pool."""
        if self._is_full():
            pool.check()  # It tries to grow again.
        elif self._wrapper.pool is pool:
            pool.name = f"{self._wrapper.alias}, which cannot connect: {self._error}"
            threading.Thread(target=self.close).start()  # It waits for this thread to end.

    def _is_full(self) -> bool:
        return any(words in str(self._error) for words in _FULL)
