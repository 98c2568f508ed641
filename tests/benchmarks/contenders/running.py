"""Starting the contenders, each as a process of its own."""

import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import psycopg

from tests.benchmarks.contenders import meter
from tests.support.processes import ROOT, Process
from tests.support.waiting import wait_for

OURS = "ours"
PEERS = {
    "Procrastinate": "with_procrastinate",
    "Procrastinate's Django worker": "with_procrastinate_django",
    "django-tasks-db": "with_django_tasks_db",
    "pgqueuer": "with_pgqueuer",
}


@dataclass(frozen=True)
class Contender:
    """``meter`` describes the commands."""

    python: Path
    module: str
    url: str
    variables: dict

    @contextmanager
    def start(self, command, *numbers):
        module = f"{__package__}.{self.module}"
        arguments = [self.python, "-m", module, command, self.url, *map(str, numbers)]
        with tempfile.TemporaryDirectory() as folder:
            env = os.environ | {"PYTHONPATH": str(ROOT), "TMPDIR": folder} | self.variables
            process = Process(arguments, Path(folder, "log"), env)
            try:
                yield process
            finally:
                process.terminate()
                try:
                    process.wait(60)
                except subprocess.TimeoutExpired:
                    process.kill_group()

    def do(self, command, *numbers):
        with self.start(command, *numbers) as process:
            assert process.wait() == 0, process.output

    def measure(self, command, *numbers):
        with self.start(command, *numbers) as process:
            return figure_of(process)

    @contextmanager
    def idle_worker(self, jobs):
        """A default worker that has run one job, and prints a figure after ``jobs`` more."""
        self.do("bulk", 1)
        with self.start("work", jobs + 1) as worker:
            wait_for(lambda: meter.FIRST_JOB in worker.output or worker.poll() is not None)
            assert worker.poll() is None, worker.output
            yield worker

    def execute(self, statement):
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.description and cursor.fetchone()[0]


def figure_of(process):
    while True:
        ended = process.poll() is not None
        if found := re.search(r"^figure (\S+)\n", process.output, re.MULTILINE):
            return float(found[1])
        assert not ended, process.output
        time.sleep(0.1)


@contextmanager
def contender(bench, name, **variables):
    """``OURS`` or one of the ``PEERS``, on a new database."""
    if name == OURS:
        with bench.database() as database:
            yield Contender(Path(sys.executable), "backwave", database.url, variables)
    else:
        with bench.blank_database() as url:
            peer = Contender(bench.peers_python, PEERS[name], url, variables)
            peer.do("install")
            yield peer


def drain(bench, name, jobs, *concurrency, beside=nullcontext, **variables):
    """Jobs a second, from the first handler's start to the last one's end, in a new database.

    The worker runs inside the block ``beside(url)``.
    """
    jobs = min(jobs, bench.jobs)
    with contender(bench, name, **variables) as queue:
        if "BACKLOG" in variables:
            queue.do("install")
        queue.do("bulk", jobs)
        queue.execute("VACUUM ANALYZE")
        with beside(queue.url):
            rate = queue.measure("work", jobs, *concurrency)
        if name == OURS:
            # The rate counts only if every attempt, and the tag that it added, was stored.
            for rows in ("attempt WHERE outcome = 'succeeded'", "tag WHERE value = 'processed'"):
                assert queue.execute(f"SELECT count(*) FROM backwave_{rows}") == jobs
        return rate
