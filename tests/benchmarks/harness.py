"""What a section gets: databases, the reference workload, peers, a stopwatch and the table."""

import itertools
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from pathlib import Path

import django
from django.db import connection, connections

from jobs import monitor
from tests.support.processes import ROOT, Processes, environment

HERE = Path(__file__).parent
REFERENCE = 1_000_000
# Pages open on the last day, which empties as a kept workload ages.
MAX_AGE = timedelta(hours=4)
PEERS = ("procrastinate", "pgqueuer", "django-tasks-db")
PEERS_NEED = ("psycopg[binary,pool]", "asyncpg", "uvloop", "django-tasks", "dj-database-url")


@dataclass(frozen=True)
class Database:
    url: str
    processes: Processes
    """Starts children on whichever database is current. They end with the block."""


class Bench:
    def __init__(self, server, arguments, folder, scratch):
        self.server = server
        self.vendor = arguments.database
        self.jobs = arguments.jobs
        self.rounds = arguments.rounds
        self.folder = folder
        self.scratch = scratch
        self.rows = []
        self.problems = []
        self.versions = {"Python": platform.python_version(), "Django": django.__version__}
        self.versions |= server.version()
        self._names = (f"scratch_{number}" for number in itertools.count())
        self._up_to_date = set()

    @contextmanager
    def database(self, jobs=0, *, copy=True):
        """Point Django at a migrated database that holds ``jobs`` of the reference workload.

        With ``copy=False`` it is the kept workload itself, and changes to it stay.
        """
        name = self._workload(jobs)
        with self._copy(name) if copy else nullcontext(name) as name, self._use(name):
            processes = Processes(Path(tempfile.mkdtemp(dir=self.scratch)))
            try:
                yield Database(self.server.url(name), processes)
            except Exception:
                for process in processes.started:
                    self.say(f"{process.args}\n{process.output[-4000:]}")
                raise
            finally:
                for process in processes.started:
                    process.kill_group()

    @contextmanager
    def blank_database(self):
        """The URL of a database without tables, for a peer."""
        with self._copy() as name:
            yield self.server.url(name)

    def kept(self, name, load):
        """The database of this name, which ``load(name)`` fills unless an earlier run has."""
        if not self.server.exists(name):
            # Under another name until it is whole, so that an interrupted load is never reused.
            with self._copy() as draft:
                load(draft)
                self.server.rename(draft, name)
        return name

    @cached_property
    def peers_python(self):
        """The Python of the peers' own environment, which has the versions in ``peers.txt``."""
        python = self.folder / "peers" / "bin" / "python"
        if not python.exists():
            subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
        pip = [python, "-m", "pip", "--disable-pip-version-check"]
        install = [*pip, "install", "--quiet", "--constraint", HERE / "peers.txt"]
        subprocess.run([*install, *PEERS, *PEERS_NEED], check=True, stdout=sys.stderr)
        frozen = subprocess.check_output([*pip, "freeze"], text=True).lower().replace("_", "-")
        installed = dict(line.split("==") for line in frozen.split())
        self.versions |= {name: installed[name] for name in PEERS}
        return python

    def interleave(self, contenders, *, rounds=3, warm_up=0):
        """Call ``{name: function}`` in turn, and return the median of what each returns."""
        results = {name: [] for name in contenders}
        for _ in range(warm_up + (self.rounds or rounds)):
            for name, function in contenders.items():
                results[name].append(function())
        return {name: statistics.median(found[warm_up:]) for name, found in results.items()}

    def report(self, work, ours, unit, against=None, theirs=None, *, target=None):
        """Add a row. Its ratio says how many times better ours is, and must reach ``target``."""
        cells = [work, f"{_number(ours)} {unit}", "", "", ""]
        if against:
            ratio = ours / theirs if unit.endswith("/s") else theirs / ours
            cells[2:4] = f"{against}: {_number(theirs)} {unit}", f"{_number(ratio)}×"
            if target and self.jobs == REFERENCE:
                cells[4] = f"≥ {target:g}×" + (", missed" if ratio < target else "")
                if ratio < target:
                    self.problems.append(f"Missed: {work}, {ratio:.3f}× {against}, not {target}×.")
        self.rows.append(cells)
        self.say("  ".join(cells))

    def compare(self, work, unit, ours, rivals, *, rounds=3):
        """One row for each of ``{name: (function, target)}``, all measured in turn with ours."""
        contenders = {None: ours} | {name: function for name, (function, _) in rivals.items()}
        figures = self.interleave(contenders, rounds=rounds)
        for name, (_, target) in rivals.items():
            self.report(work, figures[None], unit, name, figures[name], target=target)

    def say(self, text):
        print(text, file=sys.stderr, flush=True)

    def print_table(self):
        """In Markdown, as docs/performance.md has it."""
        versions = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        print(f"\n{self.jobs:,} jobs, {os.cpu_count()} cores. {versions}.\n")
        for row in [("Work", "Ours", "Against", "Ratio", "Target"), ("---",) * 5, *self.rows]:
            print("|" + "".join(f" {cell} |" if cell else " |" for cell in row))

    def _workload(self, jobs):
        def load(draft):
            self._manage(draft, "migrate")
            if jobs:
                self.say(f"Loading {jobs:,} jobs.")
                self._manage(draft, "seed", f"--jobs={jobs}")

        name = f"workload_{jobs}"
        if name not in self._up_to_date:
            if self.server.exists(name):
                # A kept workload may be older than the code.
                self._manage(name, "migrate")
                if jobs and self._age(name, jobs) > MAX_AGE:
                    self.server.drop(name)
            self._manage(self.kept(name, load), "backwave_index")
            self.server.settle(name)
            self._up_to_date.add(name)
        return name

    def _age(self, name, jobs):
        with self._use(name):
            [newest] = monitor.list_jobs(limit=1, before=jobs + 1)
            return monitor.now() - newest.enqueued_at

    def _manage(self, name, *arguments):
        command = [sys.executable, "manage.py", *arguments, "--skip-checks"]
        env = environment(BACKWAVE_TEST_DATABASE_NAME=self.server.django_name(name))
        subprocess.run(command, env=env, cwd=ROOT, check=True, stdout=subprocess.DEVNULL)

    @contextmanager
    def _copy(self, *template):
        name = next(self._names)
        self.server.drop(name)
        self.server.create(name, *template)
        try:
            yield name
        finally:
            self.server.drop(name)

    @contextmanager
    def _use(self, name):
        before = connection.settings_dict["NAME"]
        connections.close_all()
        connection.settings_dict["NAME"] = self.server.django_name(name)
        try:
            yield
        finally:
            connections.close_all()
            connection.settings_dict["NAME"] = before


def timed(function, *arguments):
    """The milliseconds that the call takes, and its result."""
    start = time.perf_counter()
    result = function(*arguments)
    return (time.perf_counter() - start) * 1000, result


def fetch(statement):
    with connection.cursor() as cursor:
        cursor.execute(statement)
        return cursor.fetchall()


def _number(value):
    return f"{value:,.{0 if value >= 10 else 1 if value >= 2 else 2}f}"
