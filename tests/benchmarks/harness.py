"""What a section gets: databases, the reference workload, peers, a stopwatch and the table."""

import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from django.core.management import call_command
from django.db import connection, connections

from jobs.index import maintenance
from tests.support.processes import Processes


@dataclass(frozen=True)
class Database:
    url: str
    processes: Processes
    """Starts children on whichever database is current. They end with the block."""


class Bench:
    def __init__(self, server, vendor, jobs, folder, scratch):
        self.server = server
        self.vendor = vendor
        self.jobs = jobs
        self.folder = folder
        self.scratch = scratch
        self.rows = []
        self._names = (f"scratch_{number}" for number in itertools.count())

    @contextmanager
    def database(self, jobs=0, *, copy=True):
        """Point Django at a migrated database that holds ``jobs`` of the reference workload.

        With ``copy=False`` it is the kept workload itself, and changes to it stay.
        """
        name = self._workload(jobs)
        with self._use(name):
            # A kept workload may be older than the code.
            call_command("migrate", verbosity=0)
            maintenance.catch_up()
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

    def peers(self, *packages):
        """The Python of an environment of their own that holds these packages."""
        environment = self.folder / "peers"
        python = environment / "bin" / "python"
        if not python.exists():
            subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([python, *install, *packages], check=True, stdout=sys.stderr)
        return python

    def interleave(self, contenders, *, rounds=5, warm_up=1):
        """Call ``{name: function}`` in turn, and return the median of what each returns."""
        results = {name: [] for name in contenders}
        for _ in range(warm_up + rounds):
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
        target = ""
        if at_least is not None:
            target = f"≥ {at_least:g}× {'met' if ratio >= at_least else 'MISSED'}"
        if at_most is not None:
            target = f"≤ {at_most:g}× {'met' if ratio <= at_most else 'MISSED'}"
        self.rows.append((work, measured, "" if ratio is None else f"{ratio:.2f}×", target))
        self.say("  ".join(self.rows[-1]))

    def say(self, text):
        print(text, file=sys.stderr, flush=True)

    def print_table(self):
        rows = [("Work", "Measured", "Ratio", "Target"), ("---",) * 4, *self.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        print(f"\n{self.vendor}, {self.jobs:,} jobs\n")
        for row in rows:
            print("|", " | ".join(map(str.ljust, row, widths)), "|")

    def _workload(self, jobs):
        def load(name):
            with self._use(name):
                call_command("migrate", verbosity=0)
                if jobs:
                    call_command("seed", jobs=jobs, stdout=sys.stderr)
            if jobs:
                self.server.settle(name)

        return self.kept(f"workload_{jobs}", load)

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
