"""The drain of jobs as people write them: with a query, with a short wait, and async."""

from functools import partial

from tests.benchmarks.contenders.meter import SECONDS
from tests.benchmarks.contenders.running import OURS, drain

DEFAULT_CONCURRENCY = 8
# Jobs by how many run at once: ten rounds or more, so that the first and the last weigh little.
ASYNC_JOBS = {300: 4500, 1000: 10_000}


def run(bench):
    def rate(work, *arguments, **variables):
        return partial(drain, bench, *arguments, WORK=work, **variables)

    def ideal(work, concurrency):
        return {"the ideal": (lambda: concurrency / SECONDS[work], None)}

    peer = "Procrastinate's Django worker"
    rivals = {
        "ours with `CONN_MAX_AGE`": (rate("query", OURS, 3000, LASTING="1"), None),
        f"{peer} at {DEFAULT_CONCURRENCY}": (rate("query", peer, 400, DEFAULT_CONCURRENCY), None),
    }
    bench.compare("One ORM query a job", "jobs/s", rate("query", OURS, 1000), rivals)

    rivals = ideal("wait", DEFAULT_CONCURRENCY)
    bench.compare("5 ms of waiting a job", "jobs/s", rate("wait", OURS, 2000), rivals)

    for at_once, jobs in ASYNC_JOBS.items():
        ours, pgqueuer = (rate("async", name, jobs, at_once) for name in (OURS, "pgqueuer"))
        rivals = ideal("async", at_once) | {"pgqueuer": (pgqueuer, None)}
        bench.compare(f"Async, 100 ms of waiting, {at_once:,} at once", "jobs/s", ours, rivals)
