"""Prune half of the workload beside a live worker, interrupt it after a tenth, and run it again."""

import signal
import statistics
import time
from contextlib import suppress

import psutil

from jobs import monitor
from jobs.models import Attempt, Job, Tag
from tests.handlers.worker import echo
from tests.support.waiting import wait_for

QUEUE = "live"


def run(bench):
    goal = bench.jobs // 2
    with bench.database(bench.jobs) as database:
        succeeded = Job.objects.filter(state="succeeded").order_by("finished_at")
        first, tenth, last = (succeeded[at].finished_at for at in (0, goal // 10, goal))
        kept = Job.objects.exclude(state="succeeded").exclude(queue=QUEUE)
        count = kept.count()
        database.processes.manage("backwave_worker", f"--queues={QUEUE}")
        wait_for(monitor.has_live_worker)

        def prune(stop):
            age = (monitor.now() - last).total_seconds()
            process = database.processes.manage("backwave_prune", f"--succeeded={age:.3f}s")
            return process, _beside_traffic(process, stop)

        start = time.monotonic()
        interrupted, early = prune(lambda: not succeeded.filter(finished_at=tenth).exists())
        assert interrupted.returncode == 130, interrupted.output
        assert not succeeded.filter(finished_at=first).exists()
        finished, late = prune(lambda: False)
        seconds = time.monotonic() - start

        assert finished.returncode == 0, finished.output
        assert not succeeded.filter(finished_at__lt=last).exists()
        assert kept.count() == count
        assert not Tag.objects.exclude(job__in=Job.objects.all()).exists()
        live = Job.objects.filter(queue=QUEUE)
        wait_for(lambda: not live.exclude(state="succeeded").exists())
        attempts = Attempt.objects.filter(job__queue=QUEUE)
        assert attempts.count() == live.count()
        times = attempts.values_list("job__enqueued_at", "finished_at")
        waits = [(end - start).total_seconds() * 1000 for start, end in times]

    bench.report(f"Prune {goal:,} in two runs", {"Backwave": goal / seconds}, "jobs/s")
    figures = {"the first tenth": early, "the rest": late}
    bench.report("Its peak memory", figures, "MB", ratio=late / early, at_most=1.25)
    figures = {"median": statistics.median(waits), "longest": max(waits)}
    bench.report("A live job meanwhile, enqueue to outcome", figures, "ms")


def _beside_traffic(process, stop):
    """Enqueue ten jobs a second until the process ends. Returns its peak size in MB."""
    memory, sizes, stopped = psutil.Process(process.pid).memory_info, [], False
    while process.poll() is None:
        with suppress(psutil.Error):
            sizes.append(memory().rss / 1e6)
        echo.using(queue=QUEUE).enqueue()
        if not stopped and (stopped := stop()):
            process.send_signal(signal.SIGINT)
        time.sleep(0.1)
    return max(sizes)
