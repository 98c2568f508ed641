"""The transaction that keeps PostgreSQL's vacuum from removing old rows, if there is one."""

from datetime import datetime, timedelta
from typing import NamedTuple

from jobs.db import sql

LONG = timedelta(minutes=5)
# PostgreSQL hides when another role's transaction began. It counts as old after this many others.
MANY = 50_000


class OldTransaction(NamedTuple):
    pid: int
    application: str
    started_at: datetime | None
    later_transactions: int


def find_old_transaction() -> OldTransaction | None:
    rows = sql.fetch_on_postgres(
        """SELECT pid, application_name, xact_start, later FROM pg_stat_activity,
            greatest(age(backend_xmin), age(backend_xid)) AS later
        WHERE datname = current_database() AND backend_type IS DISTINCT FROM 'autovacuum worker'
            AND pid <> pg_backend_pid() AND later > 0
            AND coalesce(xact_start < statement_timestamp() - %s, later > %s)
        ORDER BY later DESC LIMIT 1""",
        [LONG, MANY],
    )
    return OldTransaction(*rows[0]) if rows else None
