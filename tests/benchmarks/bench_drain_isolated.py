"""The drain of jobs that each run in a process of their own, at the worker's defaults."""

import time
from functools import partial

from tests.benchmarks.contenders.running import ours
from tests.support.waiting import wait_for

DATABASES = ["postgres"]

JOBS = 500
SUCCEEDED = "SELECT count(*) FROM backwave_attempt WHERE outcome = 'succeeded'"
SECONDS = """
    SELECT extract(epoch FROM max(finished_at) - min(started_at))::float FROM backwave_attempt"""


def run(bench):
    rates = bench.interleave({"Backwave": partial(_rate, bench)}, rounds=3, warm_up=0)
    bench.report("Drain of isolated jobs", rates, "jobs/s")


def _rate(bench):
    """From the attempts' times, because no process sees more than one job to count."""
    jobs = min(JOBS, bench.jobs)
    with bench.database() as database:
        contender = ours(database, ISOLATED="1")
        contender.do("bulk", jobs)
        contender.execute("VACUUM ANALYZE")
        with contender.start("work", 0) as worker:

            def is_drained():
                # Each look opens a connection, which takes CPU time from the worker.
                time.sleep(0.5)
                assert worker.poll() is None, worker.output
                return contender.execute(SUCCEEDED) == jobs

            wait_for(is_drained, "the isolated jobs", timeout=300)
        return jobs / contender.execute(SECONDS)
