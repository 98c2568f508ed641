"""The store on PostgreSQL. Each change is one statement, which decides under the row's lock."""

from jobs.store.postgres.attempts import finish_and_take, update_running
from jobs.store.postgres.claim import read_heads, start
from jobs.store.postgres.enqueue import insert
from jobs.store.postgres.session import dispatching, run, transaction
from jobs.store.postgres.timings import time_jobs
from jobs.store.postgres.workers import can_notify, held_by, renew, wait_for_writers, wake_workers

__all__ = [
    "can_notify",
    "dispatching",
    "finish_and_take",
    "held_by",
    "insert",
    "read_heads",
    "renew",
    "run",
    "start",
    "time_jobs",
    "transaction",
    "update_running",
    "wait_for_writers",
    "wake_workers",
]
