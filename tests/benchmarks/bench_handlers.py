"""The drain of jobs as people write them: with a query, with a short wait, and async."""

import time
from functools import partial

from django.db.models import Max

from jobs import enqueue_many, monitor
from jobs.models import Job
from tests.benchmarks.contenders.meter import SECONDS
from tests.benchmarks.contenders.running import OURS, drain
from tests.handlers.pace import quick
from tests.support.waiting import wait_for

DEFAULT_CONCURRENCY = 8
# By how many run at once: jobs for ten rounds or more, so that the first and the last weigh little,
# and the targets against the ideal and the peer.
ASYNC_JOBS = {300: (4500, 0.85, None), 1000: (20_000, None, 0.8)}


def run(bench):
    def rate(work, *arguments, **variables):
        return partial(drain, bench, *arguments, WORK=work, **variables)

    def ideal(work, concurrency, target):
        return {"the ideal": (lambda: concurrency / SECONDS[work], target)}

    peer = "Procrastinate's Django worker"
    rivals = {
        "ours with lasting connections": (rate("query", OURS, 3000, LASTING="1"), 0.7),
        f"{peer} at {DEFAULT_CONCURRENCY}": (rate("query", peer, 400, DEFAULT_CONCURRENCY), 3),
    }
    bench.compare("One ORM query a job", "jobs/s", rate("query", OURS, 3000), rivals)

    rivals = ideal("wait", DEFAULT_CONCURRENCY, 0.9)
    bench.compare("5 ms of waiting a job", "jobs/s", rate("wait", OURS, 2000), rivals)

    for at_once, (jobs, of_ideal, of_peer) in ASYNC_JOBS.items():
        ours, pgqueuer = (rate("async", name, jobs, at_once) for name in (OURS, "pgqueuer"))
        rivals = ideal("async", at_once, of_ideal) | {"pgqueuer": (pgqueuer, of_peer)}
        bench.compare(f"Async, 100 ms of waiting, {at_once:,} at once", "jobs/s", ours, rivals)

    work = "2 s jobs among no-ops, two workers: longest wait beside an idle slot"
    bench.report(work, _longest_needless_wait(bench), "ms", "the bound", 250, target=1)


def _longest_needless_wait(bench):
    """For eight seconds, 1,000 no-ops and two slow jobs a second. A slot is always free."""
    with bench.database() as database:
        for _ in range(2):
            database.processes.manage("backwave_worker")
        wait_for(lambda: len(monitor.list_workers()) == 2, "the workers")
        for number in range(80):
            slow = [quick.prepare(seconds=2)] * (number % 5 == 4)
            enqueue_many([*[quick.prepare()] * 50, *slow, *[quick.prepare()] * 50])
            time.sleep(0.1)
        wait_for(lambda: not Job.objects.filter(finished_at=None).exists(), "the jobs")
        return Job.objects.aggregate(wait=Max("wait_ms"))["wait"]
