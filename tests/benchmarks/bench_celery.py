"""Celery's throughput bare, with our recording, and with django-celery-results.

One process publishes while two prefork workers, of two children each, run the tasks. The clock
runs from the first publish until the last task has run and its success is in the database.
"""

import statistics
import sys
import time
from collections import defaultdict
from contextlib import suppress
from functools import partial

import psutil
from django.db import connection
from redis import Redis

from jobs import JobQuery, monitor
from jobs.models import Attempt
from tests.celery_fleet.fleet import has_redis, start_redis, start_worker
from tests.support.waiting import wait_for

DATABASES = ["postgres"]

APP = "tests.benchmarks.contenders.celery_app"
TASKS = 2000
COUNTED_TASKS = 10_000
TENANTS = 50
SUCCESSES = {
    "backwave": "backwave_job WHERE state = 'succeeded'",
    "results": "django_celery_results_taskresult WHERE status = 'SUCCESS'",
}


def run(bench):
    if not has_redis():
        bench.say("redis-server is not installed, so Celery is left out.")
        return
    results = "django-celery-results"
    reusing = f"{results} with CELERY_DB_REUSE_MAX"
    recordings = {
        "bare": "bare",
        "ours": "backwave",
        results: "results",
        reusing: "results-reusing",
    }
    cpu = defaultdict(list)
    rates = bench.interleave(
        {name: partial(throughput, bench, kind, cpu[name]) for name, kind in recordings.items()},
        rounds=3,
        warm_up=0,
    )
    for other, bound in (("bare", 0.5), (results, 1), (reusing, 1)):
        figures = {name: rates[name] for name in ("ours", other)}
        ratio = rates["ours"] / rates[other]
        bench.report(f"Celery, {TASKS:,} tasks", figures, "tasks/s", ratio=ratio, at_least=bound)
    costs = {name: statistics.median(cpu[name]) for name in recordings}
    bench.report("Celery, CPU time a task", costs, "ms", ratio=costs["ours"] / costs["bare"])
    rate = throughput(bench, "backwave", [], COUNTED_TASKS)
    bench.report(f"Celery, {COUNTED_TASKS:,} tasks, counted exactly", {"ours": rate}, "tasks/s")


def throughput(bench, recording, cpu, tasks=TASKS):
    """Returns tasks a second, and adds the milliseconds of CPU time a task to ``cpu``."""
    with bench.database() as db:
        processes = db.processes
        _, url = start_redis(processes)
        variables = {
            "DJANGO_SETTINGS_MODULE": APP,
            "CELERY_BROKER_URL": url,
            "RECORDING": recording,
            "RECORDING_URL": db.url,
        }
        if recording.startswith("results"):
            assert (
                processes.start([sys.executable, "-m", "django", "migrate"], **variables).wait()
                == 0
            )
        if recording == "backwave":
            processes.manage("backwave_worker", "--maintenance-only")
        publisher = processes.start([sys.executable, "-m", APP, str(tasks)], **variables)
        options = {"app": APP, "level": "WARNING"}
        for _ in range(2):
            start_worker(processes, "celery", **options, **variables)
        with Redis.from_url(url) as redis:
            wait_for(lambda: redis.llen("ready") == 3, "the publisher and the workers")
            cpu_before, start = cpu_seconds(), time.perf_counter()
            redis.rpush("go", 1)
            wait_for(lambda: int(redis.get("done") or 0) >= tasks, "the tasks", 600)
        if rows := SUCCESSES.get(recording.removesuffix("-reusing")):
            wait_for(lambda: count(rows) >= tasks, "the records")
        rate = tasks / (time.perf_counter() - start)
        assert publisher.wait() == 0
        cpu.append((cpu_seconds() - cpu_before) * 1000 / tasks)
        if recording == "backwave":
            check_counts(tasks)
            check_a_killed_process_is_on_record(processes, variables)
        bench.say(f"{recording}: {rate:,.0f} tasks/s, {cpu[-1]:.2f} ms of CPU time each")
        return rate


def cpu_seconds():
    """Of PostgreSQL and of all processes that this one has started, alive or not."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        this, postgres = psutil.Process(), psutil.Process(cursor.fetchone()[0]).parent()
    total = sum(this.cpu_times()[2:4])
    for process in {*this.children(recursive=True), postgres, *postgres.children()}:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def count(rows):
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT count(*) FROM {rows}")
        return cursor.fetchone()[0]


def check_a_killed_process_is_on_record(processes, variables):
    command = [sys.executable, "-m", "celery", "-A", APP, "call", "die"]
    assert processes.start(command, CELERY_SKIP_CHECKS="1", **variables).wait() == 0
    [job] = wait_for(lambda: monitor.list_jobs(JobQuery(state="dead_lettered")), "the dead letter")
    assert [attempt.outcome for attempt in monitor.list_attempts(job.id)] == ["lost"]


def check_counts(tasks):
    def facet(key):
        return {found.value: found.count for found in monitor.get_tag_facet(key)}

    assert monitor.count_jobs() == monitor.count_jobs(JobQuery(state="succeeded")) == tasks
    assert Attempt.objects.count() == tasks
    assert facet("tenant") == {str(tenant): tasks // TENANTS for tenant in range(TENANTS)}
    assert facet("") == {"billing": tasks, "processed": tasks}
    workers = Attempt.objects.values_list("worker", flat=True).distinct()
    assert len({worker.partition(":")[0] for worker in workers}) == 2
