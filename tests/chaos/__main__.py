import argparse
import os
import signal
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import django

from tests.support.postgres import Cluster, find_programs


def parse_arguments():
    parser = argparse.ArgumentParser(
        prog="python -m tests.chaos",
        description="Run jobs through faults on a throwaway PostgreSQL, and check the guarantees.",
    )
    parser.add_argument("--jobs", type=int, default=100_000, help="at least this many")
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument(
        "--without-guard",
        action="store_true",
        help="take the stale-owner guard out of the workers, to see the check fail",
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
    with Cluster(fsync="off") as cluster, tempfile.TemporaryDirectory() as folder:
        os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
        os.environ["BACKWAVE_TEST_DATABASE_URL"] = cluster.url()
        os.environ.pop("BACKWAVE_TEST_DATABASE_NAME", None)
        django.setup()
        found = import_module("tests.chaos.run").run(cluster, Path(folder), arguments)
    print(*found[:20], f"Violations: {len(found)}", sep="\n")
    sys.exit(bool(found))


main()
