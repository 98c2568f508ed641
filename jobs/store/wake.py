"""Telling idle workers that a job is due."""

from jobs import database
from jobs.conf import config

CHANNEL = "backwave_jobs"


def can_notify() -> bool:
    return config().notify and database.is_postgres()


def wake_workers() -> None:
    """Workers hear of it when the transaction commits. Without it, they find the job by polling."""
    if can_notify():
        with database.connection().cursor() as cursor:
            cursor.execute(f"NOTIFY {CHANNEL}")
