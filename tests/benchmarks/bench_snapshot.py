"""The drain while another session holds a snapshot, as ``pg_dump`` does.

Vacuum can then remove nothing, so a queue gets slower with each job, and the count matters.
"""

from contextlib import contextmanager
from functools import partial

import psycopg

from tests.benchmarks.contenders.running import OURS, drain

JOBS = 200_000


def run(bench):
    jobs = min(JOBS, bench.jobs)
    ours, pgqueuer = (
        partial(drain, bench, name, jobs, beside=_held_snapshot) for name in (OURS, "pgqueuer")
    )
    rivals = {
        "ours without it": (partial(drain, bench, OURS, jobs), 0.8),
        "pgqueuer beside the same": (pgqueuer, 2),
    }
    bench.compare(f"{jobs:,} no-op jobs beside a held snapshot", "jobs/s", ours, rivals, rounds=1)


@contextmanager
def _held_snapshot(url):
    with psycopg.connect(url) as connection:
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        connection.execute("SELECT 1")
        yield
        held = "SELECT backend_xmin IS NOT NULL FROM pg_stat_activity WHERE pid = pg_backend_pid()"
        assert connection.execute(held).fetchone() == (True,)
