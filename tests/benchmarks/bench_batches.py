"""One large batch against plain jobs, many small ones against Celery's chords, and a batch's page.

For the small ones the clock runs from the first enqueue to the last callback, with the workers
already waiting, and four handlers run at once. Celery has Redis as broker and result backend.
"""

import sys
import time
from functools import partial

from django.db.models import Max, Min
from redis import Redis

from jobs import Batch, db, enqueue_many, monitor
from jobs.models import Attempt, Job, StoredBatch
from tests.benchmarks.bench_celery import APP
from tests.benchmarks.browsing import browser
from tests.benchmarks.harness import fetch, timed
from tests.celery_fleet.fleet import start_redis, start_worker
from tests.handlers.worker import echo
from tests.support.processes import ROOT, environment
from tests.support.waiting import wait_for

LARGE, SMALL, MEMBERS = 100_000, 10_000, 10
# Its rate does not depend on their number, and 10,000 would take it minutes.
CHORDS = 500


def run(bench):
    size = min(LARGE, bench.jobs)
    (enqueued, drained, delay), plain = _large(bench, size, True), _large(bench, size, False)
    for work, ours, theirs in zip(("Enqueue", "Drain"), (enqueued, drained), plain, strict=False):
        work = f"{work} a batch of {size:,}" + ", three workers" * (work == "Drain")
        bench.report(work, ours, "jobs/s", "plain jobs", theirs, target=0.85)
    bench.report("From its last member to its callback", delay, "ms", "the bound", 1000, target=1)
    count = min(SMALL, bench.jobs // MEMBERS)
    rivals = {"Celery's chords": (partial(_chords, bench, min(CHORDS, count)), 2)}
    small = partial(_small, bench, count)
    bench.compare(f"{count:,} batches of ten", "batches/s", small, rivals, rounds=1)
    _page(bench, size)


def _start_workers(database, count, *options):
    for _ in range(count):
        database.processes.manage("backwave_worker", *options)
    wait_for(lambda: len(monitor.list_workers()) == count, "the workers")


def _wait_until_done():
    while fetch("SELECT FROM backwave_job WHERE state < 'succeeded' ORDER BY state DESC LIMIT 1"):
        time.sleep(0.5)
    wait_for(lambda: not StoredBatch.objects.filter(state="running").exists(), "the callbacks", 600)


def _large(bench, size, is_batch):
    jobs = (echo.using(tags={"tenant": str(n % 2000)}).prepare() for n in range(size))
    with bench.database() as database:
        batch = Batch("large", jobs, on_success=echo.prepare())
        ms, _ = timed(batch.enqueue if is_batch else partial(enqueue_many, jobs))
        db.analyze("backwave_job")
        _start_workers(database, 3)
        _wait_until_done()
        members = Attempt.objects.filter(job__callback=None)
        first, last = members.aggregate(Min("started_at"), Max("finished_at")).values()
        delay = Attempt.objects.latest("started_at").started_at - last
        return size / ms * 1000, size / (last - first).total_seconds(), delay.total_seconds() * 1000


def _small(bench, count):
    with bench.database() as database:
        _start_workers(database, 1, "--concurrency=4")
        for _ in range(count):
            members = (echo.prepare(number) for number in range(MEMBERS))
            Batch("small", members, on_success=echo.prepare()).enqueue()
        _wait_until_done()
        assert Job.objects.filter(state="succeeded").count() == count * (MEMBERS + 1)
        first, last = Job.objects.aggregate(Min("enqueued_at"), Max("finished_at")).values()
        return count / (last - first).total_seconds()


def _chords(bench, count):
    with bench.database() as database:
        _, url = start_redis(processes := database.processes)
        variables = {
            "DJANGO_SETTINGS_MODULE": APP,
            "CELERY_BROKER_URL": url,
            "RECORDING": "chords",
            "RECORDING_URL": database.url,
        }
        processes.start([sys.executable, "-m", APP, str(count)], **variables)
        for _ in range(2):
            start_worker(processes, "celery", app=APP, level="WARNING", **variables)
        with Redis.from_url(url) as redis:
            wait_for(lambda: redis.llen("ready") == 3, "the publisher and the workers")
            start = time.perf_counter()
            redis.rpush("go", 1)
            wait_for(lambda: int(redis.get("done") or 0) >= count, "the chords", 600)
        return count / (time.perf_counter() - start)


def _page(bench, size):
    """The workload's newest jobs are made a batch's members."""
    with bench.database(bench.jobs):
        id = Batch("large", [echo.prepare()], on_success=echo.prepare()).enqueue()
        Job.objects.filter(id__gt=bench.jobs - size).update(batch_id=id)
        bench.server.settle(fetch("SELECT current_database()")[0][0])
        command = [sys.executable, "-m", "tests.benchmarks.browsing"]
        with browser(command, env=environment(), cwd=ROOT) as client:
            pages = {path: partial(client.get, path) for path in (f"/ops/batches/{id}/", "/ops/")}
            ours, overview = bench.interleave(pages, rounds=7, warm_up=1).values()
    bench.report(f"The page of a batch of {size:,}", ours, "ms", "the overview", overview, target=1)
