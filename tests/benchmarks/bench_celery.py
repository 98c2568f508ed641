"""Celery's throughput bare, with our recording, and with django-celery-results.

One process publishes while two prefork workers, of two children each, run the tasks. The clock
runs from the first publish until the last task has run and its success is in the database.
The peer has ``task_track_started``, as we record starts too. Other pools are not measured: they
wait for one transaction at each task's start.
"""

import sys
import time
from functools import partial

from redis import Redis

from jobs import JobQuery, monitor
from jobs.models import Attempt
from tests.benchmarks.harness import fetch
from tests.celery_fleet.fleet import start_redis, start_worker
from tests.support.waiting import wait_for

APP = "tests.benchmarks.contenders.celery_app"
TASKS = 2000
TENANTS = 50
SUCCESSES = {
    "backwave": "backwave_job WHERE state = 'succeeded'",
    "results": "django_celery_results_taskresult WHERE status = 'SUCCESS'",
}


def run(bench):
    rate = partial(throughput, bench)
    rivals = {
        "no recording": (partial(rate, "bare"), 0.5),
        # It connects for each task, so fewer take as long.
        "django-celery-results": (partial(rate, "results", TASKS // 4), 1),
        "the same with `CELERY_DB_REUSE_MAX`": (partial(rate, "results-reusing"), 1),
    }
    bench.compare("Celery tasks, recorded", "tasks/s", partial(rate, "backwave"), rivals)


def throughput(bench, recording, tasks=TASKS):
    with bench.database() as database:
        processes = database.processes
        _, url = start_redis(processes)
        variables = {
            "DJANGO_SETTINGS_MODULE": APP,
            "CELERY_BROKER_URL": url,
            "RECORDING": recording,
            "RECORDING_URL": database.url,
        }
        if recording.startswith("results"):
            migrate = processes.start([sys.executable, "-m", "django", "migrate"], **variables)
            assert migrate.wait() == 0
        if recording == "backwave":
            processes.manage("backwave_worker", "--maintenance-only")
        publisher = processes.start([sys.executable, "-m", APP, str(tasks)], **variables)
        for _ in range(2):
            start_worker(processes, "celery", app=APP, level="WARNING", **variables)
        with Redis.from_url(url) as redis:
            wait_for(lambda: redis.llen("ready") == 3, "the publisher and the workers")
            start = time.perf_counter()
            redis.rpush("go", 1)
            wait_for(lambda: int(redis.get("done") or 0) >= tasks, "the tasks", 600)
        if rows := SUCCESSES.get(recording.removesuffix("-reusing")):
            wait_for(lambda: fetch(f"SELECT count(*) FROM {rows}") == [(tasks,)], "the records")
        rate = tasks / (time.perf_counter() - start)
        assert publisher.wait() == 0
        if recording == "backwave":
            check_counts(tasks)
        return rate


def check_counts(tasks):
    def facet(key):
        return {found.value: found.count for found in monitor.get_tag_facet(key)}

    assert monitor.count_jobs() == monitor.count_jobs(JobQuery(state="succeeded")) == tasks
    assert Attempt.objects.count() == tasks
    assert facet("tenant") == {str(tenant): tasks // TENANTS for tenant in range(TENANTS)}
    assert facet("") == {"billing": tasks, "processed": tasks}
    workers = Attempt.objects.values_list("worker", flat=True).distinct()
    assert len({worker.partition(":")[0] for worker in workers}) == 2
