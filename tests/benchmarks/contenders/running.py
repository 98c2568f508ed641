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

import psycopg

from tests.support.processes import ROOT, Process

PEERS = {
    "Procrastinate": "with_procrastinate",
    "django-tasks-db": "with_django_tasks_db",
    "pgqueuer": "with_pgqueuer",
}
_PACKAGES = (
    *("procrastinate", "psycopg[binary,pool]"),
    *("django-tasks-db", "django-tasks", "django<6", "dj-database-url"),
    *("pgqueuer", "asyncpg", "uvloop"),
)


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

    def drain(self, jobs, concurrency):
        self.do("bulk", jobs)
        self.execute("VACUUM ANALYZE")
        return self.measure("work", jobs, concurrency)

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


def ours(database, **variables):
    return Contender(Path(sys.executable), "backwave", database.url, variables)


def peers_python(bench):
    return bench.peers(*_PACKAGES)


@contextmanager
def peer(bench, python, name):
    with bench.blank_database() as url:
        contender = Contender(python, PEERS[name], url)
        contender.do("install")
        yield contender
