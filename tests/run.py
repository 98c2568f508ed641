"""``make test``: the suite on SQLite and, beside it, on a throwaway PostgreSQL cluster.

Arguments go to pytest. BACKWAVE_TEST_NEWEST_PYTHON names an environment with the newest Django,
which gets a third, shorter run.
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from tests.support.postgres import Cluster, find_programs

NOTHING_SELECTED = 5


def run_suite(name, python, arguments, database_url, *, live):
    """Only one suite can write to the terminal as it goes; the others' output is returned."""
    command = [*python, "-m", "pytest", "-q", "-rfEs", "-p", "no:cacheprovider", *arguments]
    heading = f"\n== {name} ==\n"
    if live:
        print(heading, end="", flush=True)
    with tempfile.TemporaryDirectory(prefix="backwave-") as folder:
        done = subprocess.run(
            [*command, "--basetemp", folder],
            env=os.environ | {"BACKWAVE_TEST_DATABASE_URL": database_url},
            stdout=None if live else subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
    return done.returncode, "" if live else heading + done.stdout


def main(arguments):
    with ExitStack() as stack:
        suites = [("SQLite", [sys.executable], arguments, "")]
        if find_programs():
            url = stack.enter_context(Cluster(fsync="off")).url()
            suites.append(("PostgreSQL", [sys.executable], arguments, url))
        elif os.environ.get("BACKWAVE_TEST_NO_SKIPS"):
            return "Skips are forbidden, and PostgreSQL's initdb was not found."
        else:
            stack.callback(print, "SKIPPED the PostgreSQL suite: initdb was not found.")
        if newest := os.environ.get("BACKWAVE_TEST_NEWEST_PYTHON"):
            # On two cores, the shortest suite must not hold up the longest.
            python = ["nice", newest]
            suites.append(("SQLite, newest Django", python, ["-m", "not slow", *arguments], ""))
        pool = stack.enter_context(ThreadPoolExecutor())
        runs = [pool.submit(run_suite, *suite, live=suite is suites[0]) for suite in suites]
        codes = set()
        for run in runs:
            code, output = run.result()
            print(output, end="", flush=True)
            codes.add(code)
    # A selection may hold tests for only one of the databases.
    return max(codes - {NOTHING_SELECTED}, default=NOTHING_SELECTED)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
