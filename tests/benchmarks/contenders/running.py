"""Starting the contenders, each as a process of its own."""

import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import psycopg

from tests.benchmarks.contenders import meter
from tests.support.processes import ROOT, Process
from tests.support.waiting import wait_for

PEERS = {
    "Procrastinate": "with_procrastinate",
    "django-tasks-db": "with_django_tasks_db",
    "pgqueuer": "with_pgqueuer",
}


@dataclass(frozen=True)
class Contender:
    """``meter`` describes the commands."""

    python: Path
    module: str
    url: str
    variables: dict = field(default_factory=dict)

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

    def drain(self, jobs, *concurrency):
        self.do("bulk", jobs)
        self.execute("VACUUM ANALYZE")
        return self.measure("work", jobs, *concurrency)

    @contextmanager
    def idle_worker(self, jobs=0):
        """A default worker that has run one job, and prints a figure after ``jobs`` more."""
        self.do("bulk", 1)
        with self.start("work", jobs + 1 if jobs else 0) as worker:
            wait_for(lambda: meter.FIRST_JOB in worker.output or worker.poll() is not None)
            assert worker.poll() is None, worker.output
            yield worker

    def execute(self, statement):
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.description and cursor.fetchone()[0]


def figure_of(process, meanwhile=lambda: None):
    while True:
        ended = process.poll() is not None
        if found := re.search(r"^figure (\S+)\n", process.output, re.MULTILINE):
            return float(found[1])
        assert not ended, process.output
        meanwhile()
        time.sleep(0.1)


def megabytes_of(process):
    """Its PSS and its descendants', so that memory shared after a fork counts once."""
    parent = psutil.Process(process.pid)
    family = [parent, *parent.children(recursive=True)]
    return sum(member.memory_full_info().pss for member in family) / 2**20


def ours(database, **variables):
    return Contender(Path(sys.executable), "backwave", database.url, database.variables | variables)


@contextmanager
def peer(bench, name, **variables):
    with bench.blank_database() as url:
        contender = Contender(bench.peers_python, PEERS[name], url, variables)
        contender.do("install")
        yield contender
