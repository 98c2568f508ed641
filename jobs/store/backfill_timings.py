"""Timings for the jobs that release 0.1.0 ran, and for those that its processes still run."""

import json

from jobs import db
from jobs.db import sql
from jobs.models import Job
from jobs.models.job import LACKS_TIMINGS
from jobs.store import postgres, sqlite
from jobs.store.sql import SQLiteCursor

BATCH = 2000


def backfill_timings() -> bool:
    """Time the newest jobs that need it, from their attempts. True if there may be more."""
    jobs = Job.objects.filter(LACKS_TIMINGS).order_by("-id").values("id")
    if not jobs[:1]:
        return False
    with db.writing_batch():
        rows = [dict(row) for row in jobs.select_for_update(skip_locked=True, no_key=True)[:BATCH]]
        if db.is_postgres():
            sql.execute(postgres.TIME_JOBS, [json.dumps(rows)])
        else:
            SQLiteCursor().write(sqlite.TIME_JOB, rows)
    return len(rows) == BATCH
