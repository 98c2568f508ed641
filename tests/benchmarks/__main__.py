import argparse
import os
import pkgutil
import signal
import sys
import tempfile
from contextlib import ExitStack
from importlib import import_module
from itertools import chain
from pathlib import Path

import django

from tests.benchmarks.harness import Bench
from tests.benchmarks.servers import Postgres, SQLite
from tests.support.postgres import find_programs

SECTIONS = [
    module.name.removeprefix("bench_")
    for module in pkgutil.iter_modules([str(Path(__file__).parent)])
    if module.name.startswith("bench_")
]


def sections_named(name):
    """The section of this name, or those of the group: ``drain`` includes ``drain_tuned``."""
    found = [section for section in SECTIONS if f"{section}_".startswith(f"{name}_")]
    if not found:
        raise argparse.ArgumentTypeError(f"no section {name}; choose from {', '.join(SECTIONS)}")
    return found


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks")
    parser.add_argument(
        "sections",
        nargs="*",
        type=sections_named,
        help=f"any of {', '.join(SECTIONS)}, or a first word such as drain (default: all)",
    )
    parser.add_argument("--jobs", type=int, default=1_000_000, help="size of the workload")
    parser.add_argument("--rounds", type=int, help="rounds for each median (default: its own)")
    parser.add_argument("--database", choices=["postgres", "sqlite"], default="postgres")
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="keep and reuse workloads and peers here"
    )
    arguments = parser.parse_args()
    arguments.sections = list(dict.fromkeys(chain(*arguments.sections))) or SECTIONS
    if arguments.jobs < 100:
        parser.error("--jobs must be at least 100")
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be above zero")
    if arguments.database == "postgres" and not find_programs():
        parser.error("PostgreSQL's server is not installed; try --database sqlite")
    return arguments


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
            section = import_module(f"tests.benchmarks.bench_{name}")
            if bench.vendor in getattr(section, "DATABASES", [bench.vendor]):
                bench.say(f"== {name}")
                section.run(bench)
            else:
                bench.say(f"== {name}: left out on {bench.vendor}")
    if bench.missed:
        sys.exit("\n".join(["\nMissed targets:", *bench.missed]))


main()
