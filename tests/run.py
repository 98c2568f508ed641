"""``make test``: one suite on SQLite and, beside it, one on a throwaway PostgreSQL cluster.

The two split the tests between them, as ``tests.suites`` says. If BACKWAVE_TEST_NEWEST_PYTHON names
an environment with the newest Django, the SQLite suite runs there. ``--release`` runs every test on
both databases. Other arguments go to pytest.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

import pytest

from tests.support.postgres import Cluster, find_programs

WITHOUT_POSTGRES = (
    "SKIPPED the PostgreSQL suite, because initdb was not found. "
    "The SQLite suite took every test except those marked `postgres`."
)

# Each suite has a process for each core, with a database of its own. Together that is more
# processes than cores, because many tests wait for a lease or a timeout. `worksteal` keeps
# neighbouring tests in one process, where they share a browser or a fleet of workers.
IN_PARALLEL = ["--numprocesses=logical", "--maxprocesses=4", "--dist=worksteal"]


@dataclass(frozen=True)
class Suite:
    python: str
    database_url: str
    options: list[str]

    def heading(self):
        django = subprocess.check_output([self.python, "-m", "django", "--version"], text=True)
        database = "PostgreSQL" if self.database_url else "SQLite"
        return f"\n== {database}, Django {django.strip()} ==\n"

    def run(self, arguments, *, live):
        """Only one suite can write to the terminal as it goes; the other's output is returned."""
        command = [self.python, "-m", "pytest", "-q", "-rfEs", "-p", "no:cacheprovider"]
        command += IN_PARALLEL
        if live:
            print(self.heading(), end="", flush=True)
        with tempfile.TemporaryDirectory(prefix="backwave-") as folder:
            done = subprocess.run(
                [*command, "--basetemp", folder, *self.options, *arguments],
                env=os.environ | {"BACKWAVE_TEST_DATABASE_URL": self.database_url},
                stdout=None if live else subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
        return done.returncode, "" if live else self.heading() + done.stdout


def plan(postgres_url, newest, *, release):
    """The suites to run at the same time."""
    if not postgres_url:
        return [Suite(newest, "", ["--no-release"])]
    options = [] if release else ["--no-release", "--split"]
    return [Suite(newest, "", options), Suite(sys.executable, postgres_url, options)]


def exit_status(statuses):
    """A selection may hold tests for only one of the suites."""
    nothing = pytest.ExitCode.NO_TESTS_COLLECTED
    return int(max(set(statuses) - {nothing}, key=abs, default=nothing))


def main():
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--release", action="store_true")
    options, arguments = parser.parse_known_args()
    newest = os.environ.get("BACKWAVE_TEST_NEWEST_PYTHON", sys.executable)
    with ExitStack() as stack:
        if find_programs():
            url = stack.enter_context(Cluster(fsync="off")).url()
        elif options.release or os.environ.get("BACKWAVE_TEST_NO_SKIPS"):
            return "Skips are forbidden, and PostgreSQL's initdb was not found."
        else:
            url = None
            stack.callback(print, WITHOUT_POSTGRES)
        pool, statuses = stack.enter_context(ThreadPoolExecutor()), []
        suites = plan(url, newest, release=options.release)
        for run in [pool.submit(each.run, arguments, live=each is suites[0]) for each in suites]:
            status, output = run.result()
            print(output, end="", flush=True)
            statuses.append(status)
    return exit_status(statuses)


if __name__ == "__main__":
    sys.exit(main())
