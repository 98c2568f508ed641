"""One chaos run: a share of the jobs, then a fault, and so on; at the end, the check."""

import os
import time
from collections import Counter
from contextlib import suppress
from itertools import cycle, islice
from random import Random

from django.core.management import call_command

from jobs import enqueue_many
from jobs.models import Attempt, Job
from tests.chaos import workload
from tests.chaos.checker import violations
from tests.chaos.faults import KINDS, Fleet
from tests.support.processes import Processes
from tests.support.waiting import wait_for

# How many more jobs are enqueued when the workers ran out before a fault could strike.
TOP_UP = 100


def run(cluster, folder, arguments):
    """Print a summary, and return the violations."""
    began = time.monotonic()
    call_command("migrate", verbosity=0)
    record = folder / "record"
    record.touch()
    os.environ[workload.RECORD] = str(record)
    random, enqueued = Random(arguments.seed), []
    plan = list(islice(cycle(KINDS), arguments.faults))
    random.shuffle(plan)
    pauses = [random.uniform(0, 0.1) for _ in plan]
    unfinished = Job.objects.filter(state__in=["scheduled", "running"])

    def enqueue(count):
        enqueued.extend(enqueue_many(workload.prepare(random) for _ in range(count)))

    def feed():
        if not unfinished.filter(state="scheduled").exists():
            enqueue(TOP_UP)

    processes = Processes(folder)
    try:
        options = ["--without-guard"] if arguments.without_guard else []
        fleet = Fleet(cluster, processes, arguments.workers, options, Random(arguments.seed))
        share = arguments.jobs // (len(plan) + 1)
        for number, (kind, pause) in enumerate(zip(plan, pauses, strict=True), 1):
            wait_for(lambda: unfinished.count() <= share + TOP_UP, "the workers to catch up", 300)
            enqueue(share * number - len(enqueued))
            time.sleep(pause)
            getattr(fleet, kind)(feed)
            print(f"Fault {number} of {len(plan)}: {kind}, {len(enqueued):,} jobs", flush=True)
        enqueue(arguments.jobs - len(enqueued))
        with suppress(AssertionError):  # The check names the jobs that are stuck.
            wait_for(lambda: not unfinished.exists(), timeout=60 + share / 50)
        found = [f"a worker exited with {status}" for status in fleet.stop() if status]
    finally:
        for process in processes.started:
            process.kill_group()

    outcomes = Counter(Attempt.objects.values_list("outcome", flat=True))
    stale = sum(process.output.count("nothing was written") for process in processes.started)
    print(f"{len(enqueued):,} jobs on {arguments.workers} workers, seed {arguments.seed}")
    print(f"Faults: {dict(Counter(plan))}\nAttempts: {dict(outcomes)}")
    print(f"Outcomes refused as stale: {stale}\n{time.monotonic() - began:.0f} s")
    return [*found, *violations(enqueued, record)]
