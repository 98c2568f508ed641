"""System checks of the jobs' database and its driver."""

import sqlite3
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from django.core.checks import CheckMessage, Error, Tags, Warning, register
from django.db import connections

from jobs import conf

OLDEST_SQLITE = (3, 35)
_SESSION_NEEDS = {
    "server_encoding": ("UTF8", "Create the database with ENCODING 'UTF8'."),
    "IntervalStyle": ("postgres", "Run ALTER DATABASE … SET IntervalStyle = postgres."),
    "DateStyle": ("ISO", "Run ALTER DATABASE … SET DateStyle = ISO."),
}


@register("backwave")
def check_database(**kwargs: Any) -> list[CheckMessage]:
    alias = conf.parse()[0].database
    vendor = connections[alias].vendor
    found = connections[alias].display_name
    if vendor == "sqlite":
        if sqlite3.sqlite_version_info >= OLDEST_SQLITE:
            return []
        found = f"SQLite {sqlite3.sqlite_version}"
    elif vendor == "postgresql":
        return []
    return [
        Error(
            f"Jobs need PostgreSQL, or SQLite 3.35 or later. The database {alias!r} is {found}.",
            hint='Add one to DATABASES, and name its alias in BACKWAVE["DATABASE"].',
            id="backwave.E003",
        )
    ]


@register("backwave")
def check_driver(**kwargs: Any) -> list[CheckMessage]:
    """Django takes psycopg 3 for every database if it can import it, and otherwise psycopg2."""
    if not any(database.vendor == "postgresql" for database in connections.all()):
        return []
    jobs_database = connections[conf.parse()[0].database]
    try:
        import_module("psycopg")
    except ImportError:
        is_psycopg3 = False
    else:
        is_psycopg3 = True
    if not is_psycopg3 and jobs_database.vendor == "postgresql":
        error = Error(
            "Jobs on PostgreSQL need psycopg 3, and Django is using psycopg2.",
            hint='Run pip install "psycopg[binary]". Django then uses it for all your databases.',
            id="backwave.E008",
        )
        return [error]
    if is_psycopg3 and find_spec("psycopg2"):
        warning = Warning(
            "psycopg2 is installed, but Django is using psycopg 3, which Backwave needs.",
            hint="Code that catches psycopg2's exceptions, or gives its objects to Django's "
            "connections, no longer works. Port it, then uninstall psycopg2 or silence this check.",
            id="backwave.W005",
        )
        return [warning]
    return []


@register("backwave")
def check_sqlite_options(**kwargs: Any) -> list[CheckMessage]:
    database = connections[conf.parse()[0].database]
    if database.vendor != "sqlite" or database.is_in_memory_db():  # type: ignore[attr-defined]
        return []
    options = database.settings_dict["OPTIONS"]
    waits = str(options.get("transaction_mode")).upper() in ("IMMEDIATE", "EXCLUSIVE")
    if waits and "WAL" in options.get("init_command", "").upper():
        return []
    warning = Warning(
        f'Beside a worker, transactions on {database.alias!r} will fail with "database is locked".',
        hint='Give it these OPTIONS: {"transaction_mode": "IMMEDIATE", "timeout": 30, '
        '"init_command": "PRAGMA journal_mode=WAL"}.',
        id="backwave.W008",
    )
    return [warning]


@register("backwave", Tags.database)
def check_session(databases: Sequence[str] | None = None, **kwargs: Any) -> list[CheckMessage]:
    """It connects, so only ``migrate``, a worker and ``check --database`` run it."""
    database = connections[conf.parse()[0].database]
    if database.alias not in (databases or ()) or database.vendor != "postgresql":
        return []
    database.ensure_connection()
    found = {name: database.connection.info.parameter_status(name) for name in _SESSION_NEEDS}
    return [
        Error(f"Jobs need {name} = {value}, and it is {found[name]}.", hint, id="backwave.E011")
        for name, (value, hint) in _SESSION_NEEDS.items()
        if found[name] and found[name].partition(",")[0] != value
    ]
