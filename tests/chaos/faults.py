"""The workers of a chaos run, and what is done to them.

A fault is a generator that yields while it waits, so that several can be under way at once.
"""

import math
import os
import signal
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass

import psutil
from django.db import Error, OperationalError, connection, transaction

from jobs import monitor
from jobs.models import Worker
from tests.chaos import workload
from tests.support.waiting import wait_for
from tests.worker.history import family

# Seconds. Longer than a lease with the wait before its recovery.
TABLE_LOCK = 3


@dataclass(eq=False)
class Strike:
    """When a fault was in force, and on which dispatcher. With ``None``, on all of them."""

    kind: str
    dispatcher: int | None
    start: float
    end: float = math.inf


class GaveUp(Exception):
    pass


class Fleet:
    def __init__(self, cluster, processes, record, jobs, random, arguments):
        self.strikes = []
        self._cluster = cluster
        self._record = record
        self._jobs = jobs
        self._random = random
        self._patience = arguments.patience
        command = [sys.executable, "-m", "tests.chaos.worker", *arguments.without]
        self._start = lambda: processes.start(command)
        self._workers = [self._start() for _ in range(arguments.workers)]
        # Workers that a fault has to itself. One is always left, to recover the others' jobs.
        self._taken = set()

    def begin(self, kind):
        """The fault, which yields True once it has struck."""
        return getattr(self, kind.replace("-", "_"))()

    def freeze(self):
        """Every process, until others have taken its jobs over. It wakes as a stale owner."""
        worker = yield from self._stop_busy_worker()
        held = self._record.running_on(worker.pid)
        with self._strike("freeze", worker):
            processes = family(worker)
            try:
                _signal(processes, signal.SIGSTOP)
                yield True
                yield from self._until(
                    lambda: all(self._record.last_ended[id] > held[id] for id in held),
                    "a frozen worker's jobs to run elsewhere",
                )
            finally:
                _signal(processes, signal.SIGCONT)

    def stall(self):
        """Only the dispatcher, and for so long that its renewal races with the recovery."""
        worker = yield from self._stop_busy_worker()
        wake_at = time.monotonic() + self._random.uniform(1, 4)
        with self._strike("stall", worker):
            while time.monotonic() < wake_at:
                yield True
            worker.send_signal(signal.SIGCONT)

    def kill_dispatcher(self):
        worker = yield from self._stop_busy_worker()
        # It has no end: a claim that was on its way may still commit.
        self.strikes.append(Strike("kill-dispatcher", worker.pid, time.time()))
        worker.kill()
        worker.wait()
        self._workers[self._workers.index(worker)] = self._start()

    def kill_executor(self):
        worker, executor = yield from self._until(self._stop_busy_executor, "a busy executor")
        with self._strike("kill-executor", worker):
            _signal([executor], signal.SIGKILL)
            yield True
            # Until it is reaped, its dispatcher may still hand it jobs.
            yield from self._until(lambda: not executor.is_running(), "an executor to be reaped")

    def gil_hog(self):
        return self._run_job(workload.gil_hog)

    def hung_handler(self):
        return self._run_job(workload.hung_handler)

    def memory_hog(self):
        return self._run_job(workload.memory_hog)

    def overrun(self):
        account = f"overrun-{len(self._jobs.enqueued)}"
        jobs = [workload.overrun.prepare(account)] * (workload.LIMIT.running + 1)
        # An executor is killed once a timed-out handler has no neighbour left.
        beside = workload.plain.prepare(seconds=1.5, failures=0, doomed=False)
        ids = self._jobs.enqueue_among_others(*(each for job in jobs for each in (beside, job)))
        yield True
        yield from self._until(lambda: self._record.finished >= {*ids}, f"jobs {ids} to finish")

    def open_key(self):
        """A host's transaction takes one schedule's unique key, until the other has ticked on."""
        done, ticks = threading.Event(), self._record.keys["tick"]
        threading.Thread(target=_hold_key, args=[done], daemon=True).start()
        try:
            yield True
            before = {*ticks}
            yield from self._until(
                lambda: sum(ticks[id].isdigit() for id in ticks.keys() - before) >= 3,
                "a schedule to tick beside a held key",
            )
        finally:
            done.set()

    def table_lock(self):
        mode = self._random.choice(["SHARE", "ACCESS EXCLUSIVE"])
        yield from self._until(lambda: self._busy_worker() and self._lock(mode), "the table lock")

    def disconnect(self):
        yield from self._until(self._busy_worker, "a busy worker")
        with self._strike("disconnect"), connection.cursor() as cursor:
            cursor.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                "WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
            )

    def restart(self):
        yield from self._until(self._busy_worker, "a busy worker")
        with self._strike("restart"):
            connection.close()
            self._cluster.stop("immediate")
            self._cluster.start()

    def stop(self):
        """Each worker's exit status."""
        for worker in self._workers:
            # One that is still starting has no handler for the signal yet.
            wait_for(Worker.objects.filter(name__contains=f":{worker.pid}:").exists, "a worker")
            worker.terminate()
        return [worker.wait(60) for worker in self._workers]

    @contextmanager
    def _strike(self, kind, worker=None):
        self.strikes.append(strike := Strike(kind, worker and worker.pid, time.time()))
        self._taken.add(worker)
        try:
            yield
        finally:
            self._taken.discard(worker)
            strike.end = time.time()

    def _until(self, condition, what):
        deadline = time.monotonic() + self._patience
        while not (result := condition()):
            if time.monotonic() > deadline:
                raise GaveUp(f"waited {self._patience:g} s for {what}")
            yield False
        return result

    def _run_job(self, job_type):
        """The checker finds this strike in the job's attempts."""
        [id] = self._jobs.enqueue_among_others(job_type.prepare())
        yield True
        yield from self._until(lambda: id in self._record.finished, f"job {id} to finish")
        try:
            yield from self._until(
                lambda: not self._record.living(id), f"job {id}'s processes to end"
            )
        except GaveUp as error:
            lineages = [[each, *each.parents()[:3]] for each in self._record.living(id)]
            attempts = [(each.worker, each.outcome) for each in monitor.list_attempts(id)]
            raise GaveUp(f"{error}: {lineages}, after the attempts {attempts}") from None

    def _lock(self, mode):
        """A frozen worker may hold a lock that is in the way, so this one does not wait long."""
        with suppress(OperationalError), transaction.atomic(), connection.cursor() as cursor:
            cursor.execute(f"SET LOCAL lock_timeout = 200; LOCK backwave_job IN {mode} MODE")
            with self._strike("table-lock"):
                time.sleep(TABLE_LOCK)
            return True
        time.sleep(0.3)
        return False

    def _busy_worker(self):
        """One that runs several jobs, so that no fault falls on an idle one."""
        self._jobs.top_up()
        self._record.read()
        free = [worker for worker in self._workers if worker not in self._taken]
        for worker in self._random.sample(free, len(free)):
            assert worker.poll() is None, f"A worker died by itself:\n{worker.output}"
            if self._runs_several(worker.pid):
                return worker
        return None

    def _runs_several(self, pid):
        self._record.read()
        return len(self._record.running_on(pid)) > 1

    def _stop_busy_worker(self):
        def catch():
            if len(self._taken) + 1 < len(self._workers) and (worker := self._busy_worker()):
                worker.send_signal(signal.SIGSTOP)
                os.waitpid(worker.pid, os.WUNTRACED)
                if self._runs_several(worker.pid):
                    return worker
                worker.send_signal(signal.SIGCONT)
            return None

        return self._until(catch, "a busy worker")

    def _stop_busy_executor(self):
        worker = self._busy_worker()
        for process in family(worker)[1:] if worker else ():
            if self._runs_several(process.pid):
                _signal([process], signal.SIGSTOP)
                if self._runs_several(process.pid):
                    return worker, process
                _signal([process], signal.SIGCONT)
        return None


def _hold_key(done):
    with suppress(Error), closing(connection), transaction.atomic():
        workload.keyed_tick.enqueue()
        done.wait()
        transaction.set_rollback(True)


def _signal(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
