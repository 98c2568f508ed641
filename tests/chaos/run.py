"""One chaos run: a share of the jobs, then a fault, and so on; at the end, the check."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import cycle, islice
from random import Random

import psutil
from django.core.management import call_command
from django.db import connection

from jobs import operations
from jobs.models import Attempt, Job
from tests.chaos import KINDS
from tests.chaos.checker import violations
from tests.chaos.faults import Fleet, GaveUp
from tests.chaos.record import Record
from tests.chaos.side_work import SideWork
from tests.chaos.workload import KEYED_SCHEDULE, SCHEDULE, TOP_UP, Workload
from tests.support.processes import Processes
from tests.support.waiting import wait_for


class Scheduler:
    """Advances the faults that are under way. The next begins once the last one has struck."""

    def __init__(self, record):
        self.violations = []
        self.under_way = {}
        self._record = record
        self._waiting_to_strike = None

    def strike(self, name, fault):
        self.under_way[name] = fault
        self._waiting_to_strike = name
        while self._waiting_to_strike in self.under_way:
            self._advance()
            time.sleep(0.02)

    def wait(self, condition, what, timeout):
        wait_for(lambda: self._advance() or condition(), what, timeout)

    def alongside(self, work):
        """Faults go on meanwhile, since the work may wait for a lock of a frozen worker."""

        def run():
            with closing(connection):
                work()

        with ThreadPoolExecutor() as threads:
            done = threads.submit(run)
            self.wait(done.done, "the side work", 300)
        done.result()

    def _advance(self):
        self._record.read()
        for name, fault in list(self.under_way.items()):
            try:
                if next(fault) and name == self._waiting_to_strike:
                    self._waiting_to_strike = None
            except StopIteration:
                del self.under_way[name]
            except GaveUp as error:
                self.violations.append(f"{name}: {error}")
                del self.under_way[name]


def run(cluster, folder, arguments):
    """Print a summary, and return the violations."""
    began = time.monotonic()
    call_command("migrate", verbosity=0)
    random, record = Random(arguments.seed), Record(folder / "record")
    plan = list(islice(cycle(arguments.only or KINDS), arguments.faults))
    random.shuffle(plan)
    jobs, scheduler, processes = Workload(record, random), Scheduler(record), Processes(folder)
    share, patience = arguments.jobs // (len(plan) + 1), arguments.patience
    found, side_work = scheduler.violations, SideWork(record)
    try:
        fleet = Fleet(cluster, processes, record, jobs, Random(arguments.seed), arguments)
        for number, kind in enumerate(plan, 1):
            scheduler.wait(lambda: jobs.backlog <= share + 2 * TOP_UP, "the workers", 300)
            jobs.enqueue(share * number - len(jobs.enqueued))
            scheduler.alongside(side_work.step)
            scheduler.strike(f"fault {number}, {kind}", fleet.begin(kind))
            progress = f"{len(jobs.enqueued):,} jobs, {time.monotonic() - began:.0f} s"
            print(f"Fault {number} of {len(plan)}: {kind}, {progress}", flush=True)
        jobs.enqueue(arguments.jobs - len(jobs.enqueued))
        scheduler.wait(lambda: not scheduler.under_way, "the faults to end", 3 * patience)
        operations.pause_schedule(SCHEDULE)
        operations.pause_schedule(KEYED_SCHEDULE)
        side_work.resume()
        with suppress(AssertionError):
            scheduler.wait(lambda: not side_work.mend(), "the batches", patience)
        unfinished = Job.objects.filter(state__in=["scheduled", "running"])
        with suppress(AssertionError):  # The check names the jobs that are stuck.
            timeout = patience + share / 50
            scheduler.wait(lambda: jobs.backlog <= 0 and not unfinished.exists(), "jobs", timeout)
        found += [f"a worker exited with {status}" for status in fleet.stop() if status]
        with suppress(AssertionError):
            scheduler.wait(lambda: not record.living(), "processes to end", patience)
        found += [f"{role} {left.pid} is left" for left, role in record.living().items()]
    finally:
        for process in processes.started:
            process.kill_group()
        record.read()
        for process in record.living():
            with suppress(psutil.NoSuchProcess):
                process.kill()

    found += [*violations(jobs.enqueued, record, fleet.strikes), *side_work.violations()]
    outcomes = Counter(Attempt.objects.values_list("outcome", flat=True))
    stale = sum(process.output.count("nothing was written") for process in processes.started)
    print(f"{len(jobs.enqueued):,} jobs on {arguments.workers} workers, seed {arguments.seed}")
    print(f"Faults: {dict(Counter(plan))}\nAttempts: {dict(outcomes)}")
    print("Jobs with a key:", {kind: len(keys) for kind, keys in record.keys.items()})
    print(f"Batches: {len(side_work.fates)}, each with one inside")
    print(f"Jobs claimed ahead: {Job.objects.filter(is_ahead=True).count()}")
    print(f"Outcomes refused as stale: {stale}\n{time.monotonic() - began:.0f} s")
    return found
