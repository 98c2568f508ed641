"""Every change to a job. What differs between the databases is behind ``get_store()``."""

from typing import TYPE_CHECKING

from jobs import db

if TYPE_CHECKING:
    from jobs.store.protocol import Store


def get_store() -> "Store":
    # Imported late, so that a project on SQLite never loads psycopg.
    if db.is_postgres():
        from jobs.store import postgres

        return postgres
    from jobs.store import sqlite

    return sqlite
