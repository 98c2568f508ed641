"""The workers of a chaos run, and what is done to them."""

import os
import signal
import sys
import time

from django.db import connection
from django.db.models import F

from jobs.models import Attempt, Worker
from tests.support.waiting import wait_for


class Fleet:
    def __init__(self, cluster, processes, size, arguments, random):
        self.cluster = cluster
        self.random = random
        command = [sys.executable, "-m", "tests.chaos.worker", *arguments]
        self._start = lambda: processes.start(command)
        self.workers = [self._start() for _ in range(size)]

    def kill(self, feed):
        worker = self._busy_worker(feed)
        worker.kill()
        worker.wait()
        self.workers[self.workers.index(worker)] = self._start()

    def freeze(self, feed):
        """Until other workers have taken its jobs over, so that it wakes as a stale owner."""
        worker = self._busy_worker(feed)
        held = list(_running(worker).values_list("id", flat=True))
        latest = Attempt.objects.filter(id__in=held, number=F("job__attempts"))
        wait_for(
            lambda: not (latest.filter(outcome=None) | latest.filter(outcome="lost")).exists(),
            "the frozen worker's jobs to run elsewhere",
        )
        worker.send_signal(signal.SIGCONT)

    def stall(self, feed):
        """For about as long as a lease, so that its renewal races with the recovery."""
        worker = self._busy_worker(feed)
        time.sleep(self.random.uniform(0.3, 1.5))
        worker.send_signal(signal.SIGCONT)

    def disconnect(self, feed):
        self._busy_worker(feed).send_signal(signal.SIGCONT)
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                "WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
            )

    def restart(self, feed):
        self._busy_worker(feed).send_signal(signal.SIGCONT)
        connection.close()
        self.cluster.stop("immediate")
        self.cluster.start()

    def stop(self):
        """Each worker's exit status."""
        for worker in self.workers:
            # One that is still starting has no handler for the signal yet.
            wait_for(Worker.objects.filter(name__contains=f":{worker.pid}:").exists, "a worker")
            worker.terminate()
        return [worker.wait(60) for worker in self.workers]

    def _busy_worker(self, feed):
        """Stop a worker at a moment when it holds jobs, so that no fault falls on an idle one."""

        def catch():
            feed()
            for worker in self.random.sample(self.workers, len(self.workers)):
                assert worker.poll() is None, f"A worker died by itself:\n{worker.output}"
                if _running(worker).exists():
                    worker.send_signal(signal.SIGSTOP)
                    os.waitpid(worker.pid, os.WUNTRACED)
                    if _running(worker).count() > 1:
                        return worker
                    worker.send_signal(signal.SIGCONT)
            return None

        return wait_for(catch, "a busy worker")


KINDS = ("freeze", "kill", "disconnect", "restart", "stall")


def _running(worker):
    return Attempt.objects.filter(
        job__state="running", outcome=None, worker__contains=f":{worker.pid}:"
    )
