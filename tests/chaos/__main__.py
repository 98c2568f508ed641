import argparse
import os
import signal
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import django

from tests.chaos import KINDS
from tests.chaos.safeguards import REMOVALS
from tests.support.postgres import Cluster, find_programs


def parse_arguments():
    parser = argparse.ArgumentParser(
        prog="python -m tests.chaos",
        description="Run jobs through faults on a throwaway PostgreSQL, and check the guarantees.",
    )
    parser.add_argument("--jobs", type=int, default=300_000, help="at least this many")
    parser.add_argument("--faults", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--only", nargs="+", choices=KINDS, help="these kinds of fault")
    parser.add_argument(
        "--without",
        nargs="+",
        choices=REMOVALS,
        default=[],
        help="take these safeguards out of the workers, to see the check fail",
    )
    parser.add_argument(
        "--patience",
        type=float,
        default=120,
        help="seconds to wait for what must happen, before that counts as a violation",
    )
    arguments = parser.parse_args()
    if arguments.jobs < 1 or arguments.faults < 0 or arguments.workers < 2:
        parser.error("a run needs at least 1 job, 0 faults and 2 workers")
    if not find_programs():
        parser.error("PostgreSQL's server is not installed")
    return arguments


def main():
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    # The faults spare the operating system, so what PostgreSQL wrote survives without fsync.
    # A short log makes for a quick restart.
    server = Cluster(fsync="off", full_page_writes="off", max_wal_size="64MB")
    with server as cluster, tempfile.TemporaryDirectory() as folder:
        os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
        os.environ["BACKWAVE_TEST_DATABASE_URL"] = cluster.url()
        os.environ.pop("BACKWAVE_TEST_DATABASE_NAME", None)
        django.setup()
        found = import_module("tests.chaos.run").run(cluster, Path(folder), arguments)
    print(*found[:20], f"Violations: {len(found)}", sep="\n")
    sys.exit(bool(found))


main()
