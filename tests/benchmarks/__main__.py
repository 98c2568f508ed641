import argparse
import os
import signal
import sys
import tempfile
import time
import traceback
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

import django

from tests.benchmarks.harness import REFERENCE, Bench
from tests.benchmarks.servers import Postgres, SQLite
from tests.support.postgres import find_programs

# In the table's order.
SECTIONS = [
    *("pages", "counts", "scopes", "drain", "handlers", "order", "snapshot", "limits", "batches"),
    *("pickup", "enqueue", "operations", "search", "celery", "growth"),
]
ONLY_WHEN_NAMED = ["growth"]
ON_SQLITE = ["pages", "counts", "scopes", "operations", "search", "growth"]


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks")
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}")
    parser.add_argument("--jobs", type=int, default=REFERENCE, help="size of the workload")
    parser.add_argument("--rounds", type=int, help="rounds for each median (default: its own)")
    parser.add_argument("--database", choices=["postgres", "sqlite"], default="postgres")
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="keep and reuse workloads and peers here"
    )
    arguments = parser.parse_args()
    offered = ON_SQLITE if arguments.database == "sqlite" else SECTIONS
    if unknown := [name for name in arguments.sections if name not in offered]:
        parser.error(
            f"no section {unknown[0]} on {arguments.database}; choose from {', '.join(offered)}"
        )
    arguments.sections = arguments.sections or [n for n in offered if n not in ONLY_WHEN_NAMED]
    if arguments.jobs < 2000:
        parser.error("--jobs must be at least 2000")
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be above zero")
    if arguments.database == "postgres" and not find_programs():
        parser.error("PostgreSQL's server is not installed; try --database sqlite")
    return arguments


def run_section(bench, name):
    """A section that fails costs the run only its own rows."""
    bench.say(f"== {name}")
    start = time.monotonic()
    try:
        import_module(f"tests.benchmarks.bench_{name}").run(bench)
    except Exception:
        traceback.print_exc()
        bench.problems.append(f"The section {name} failed.")
    bench.say(f"== {name} took {time.monotonic() - start:.0f} s")


def main():
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    # Otherwise each contender would compile its modules at every start, and keep the garbage.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="backwave-bench-")))
        # PostgreSQL may run as another user, who must reach its folder.
        scratch.chmod(0o711)
        folder = (arguments.keep or scratch).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        server = stack.enter_context(
            Postgres(folder) if arguments.database == "postgres" else SQLite(folder)
        )
        os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
        os.environ["BACKWAVE_TEST_DATABASE_URL"] = server.url("postgres")
        django.setup()
        bench = Bench(server, arguments, folder, scratch)
        stack.callback(bench.print_table)
        for name in arguments.sections:
            run_section(bench, name)
    if bench.problems:
        sys.exit("\n".join(["", *bench.problems]))


main()
