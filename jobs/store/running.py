"""Writing what attempts have to show while they still run: their progress and their logs."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from jobs import db
from jobs.store import postgres, sqlite
from jobs.store.postgres_session import fetch_postgres
from jobs.store.sql import SQLiteCursor, Statement


class AttemptUpdate(NamedTuple):
    """``None`` leaves the progress or the log as it is."""

    job_id: int
    number: int
    progress_done: int | None
    progress_total: int | None
    log: str | None


def update_attempts(updates: Sequence[AttemptUpdate]) -> None:
    """An attempt that has ended is left as it is. No job's row is locked or waited for."""
    rows = [update._asdict() for update in updates]
    if db.is_postgres():
        fetch_postgres(Statement(postgres.UPDATE_RUNNING_ATTEMPTS, {"updates": json.dumps(rows)}))
        return
    with db.writing():
        SQLiteCursor().write(sqlite.UPDATE_RUNNING_ATTEMPT, rows)
