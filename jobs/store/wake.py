"""Telling idle workers that a job is due."""

from jobs import db
from jobs.conf import config
from jobs.store import postgres

CHANNEL = "backwave_jobs"


def can_notify() -> bool:
    return config().notify and db.is_postgres()


def wake_workers() -> None:
    """Workers hear of it when the transaction commits. Without it, they find the job by polling."""
    if can_notify():
        with db.connection().cursor() as cursor:
            cursor.execute(postgres.NOTIFY_WORKERS)
