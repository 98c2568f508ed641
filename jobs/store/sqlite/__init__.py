"""The store on SQLite. A writer has the only lock, so it reads, decides in Python, and writes."""

from jobs.store.sqlite.attempts import finish_and_take, update_running
from jobs.store.sqlite.claim import read_heads, start
from jobs.store.sqlite.enqueue import insert
from jobs.store.sqlite.session import dispatching, run, transaction
from jobs.store.sqlite.timings import time_jobs
from jobs.store.sqlite.workers import can_notify, held_by, renew, wait_for_writers, wake_workers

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
