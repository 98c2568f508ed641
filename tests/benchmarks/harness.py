"""What a section gets: databases, the reference workload, peers, a stopwatch and the table."""

import itertools
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import django
from django.db import connection, connections

from tests.support.processes import ROOT, Processes, environment

HERE = Path(__file__).parent
PEERS = ("procrastinate", "pgqueuer", "django-tasks-db")
PEERS_NEED = ("psycopg[binary,pool]", "asyncpg", "uvloop", "django-tasks", "dj-database-url")


@dataclass(frozen=True)
class Database:
    url: str
    processes: Processes
    """Starts children on whichever database is current. They end with the block."""
    variables: dict
    """The environment variables with which a child runs the code that this schema belongs to."""


class Bench:
    def __init__(self, server, arguments, folder, scratch):
        self.server = server
        self.vendor = arguments.database
        self.jobs = arguments.jobs
        self.rounds = arguments.rounds
        self.folder = folder
        self.scratch = scratch
        self.rows = []
        self.missed = []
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
        variables = {}
        with self._copy(name) if copy else nullcontext(name) as name, self._use(name):
            processes = Processes(Path(tempfile.mkdtemp(dir=self.scratch)))
            try:
                yield Database(self.server.url(name), processes, variables)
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

    def interleave(self, contenders, *, rounds=5, warm_up=1):
        """Call ``{name: function}`` in turn, and return the median of what each returns."""
        results = {name: [] for name in contenders}
        for _ in range(warm_up + (self.rounds or rounds)):
            for name, function in contenders.items():
                results[name].append(function())
        return {name: statistics.median(found[warm_up:]) for name, found in results.items()}

    def time(self, contenders, **options):
        """Like ``interleave``, but the figure is each call's milliseconds."""
        timed = {name: _stopwatch(function) for name, function in contenders.items()}
        return self.interleave(timed, **options)

    def report(self, work, figures, unit, *, ratio=None, at_least=None, at_most=None):
        """Add a row. ``figures`` maps contenders to numbers; the bounds are on ``ratio``."""
        measured = ", ".join(f"{name} {_number(n)} {unit}" for name, n in figures.items())
        target, met = "", True
        if at_least is not None:
            target, met = f"≥ {at_least:g}×", ratio >= at_least
        if at_most is not None:
            target, met = f"≤ {at_most:g}×", ratio <= at_most
        if not met:
            self.missed.append(f"{work}: {ratio:.3f}×, not {target}")
        if target:
            target += " met" if met else " MISSED"
        self.rows.append((work, measured, "" if ratio is None else f"{ratio:.2f}×", target))
        self.say("  ".join(self.rows[-1]))

    def say(self, text):
        print(text, file=sys.stderr, flush=True)

    def print_table(self):
        rows = [("Work", "Measured", "Ratio", "Target"), ("---",) * 4, *self.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        versions = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        print(f"\n{self.jobs:,} jobs. {versions}.\n")
        for row in rows:
            print("|", " | ".join(map(str.ljust, row, widths)), "|")

    def _workload(self, jobs):
        name = self._seeded(f"workload_{jobs}", jobs, {})
        if name not in self._up_to_date:
            # A kept workload may be older than the code.
            self._manage(name, "migrate")
            self._manage(name, "backwave_index")
            self._up_to_date.add(name)
            if jobs:
                self.server.settle(name)
        return name

    def _seeded(self, name, jobs, variables):
        def load(draft):
            self._manage(draft, "migrate", **variables)
            if jobs:
                self.say(f"Loading {name}.")
                self._manage(draft, "seed", f"--jobs={jobs}", **variables)
                self.server.settle(draft)

        return self.kept(name, load)

    def _manage(self, name, *arguments, **variables):
        command = [sys.executable, "manage.py", *arguments, "--skip-checks"]
        env = environment(BACKWAVE_TEST_DATABASE_NAME=self.server.django_name(name), **variables)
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


def _stopwatch(function):
    def timed():
        start = time.perf_counter()
        function()
        return (time.perf_counter() - start) * 1000

    return timed


def _number(value):
    return f"{value:,.0f}" if value >= 100 or isinstance(value, int) else f"{value:.3g}"
