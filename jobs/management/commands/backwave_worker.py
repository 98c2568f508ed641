import difflib
import logging
from argparse import ArgumentTypeError
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from pathlib import Path
from typing import Any

from django.core.checks import Tags
from django.core.exceptions import ImproperlyConfigured
from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import OperationalError, connections

from jobs.client import registry
from jobs.client.options import checked_queue
from jobs.conf import config
from jobs.db.dedicated import dedicated_connection
from jobs.db.outage import close_connections
from jobs.management.store_command import require_tables
from jobs.models import Job
from jobs.worker.dispatcher.pool import ExecutorsCannotStart
from jobs.worker.dispatcher.process import WorkerProcess, quick_thread_switches
from jobs.worker.executor.process import SetUp
from jobs.worker.executor.wrappers import load_wrappers
from jobs.worker.launcher import Launcher
from jobs.worker.log import configure_log
from jobs.worker.options import Options
from jobs.worker.processes import can_fork
from jobs.worker.stopping import on_stop_signal

logger = logging.getLogger("jobs.worker")

DAY = 24 * 3600
MEGABYTE = 2**20


class Command(BaseCommand):
    help = "Run jobs, and the maintenance loop, until stopped."
    _is_own_program = False
    """False under ``call_command``."""

    def run_from_argv(self, argv: list[str]) -> None:
        self._is_own_program = True
        super().run_from_argv(argv)

    def add_arguments(self, parser: CommandParser) -> None:
        usual = Options()
        add = parser.add_argument
        add(
            "--queues",
            action="append",
            metavar="A,B",
            help="the queues to serve, in strict priority (default: all)",
        )
        add(
            "--concurrency",
            metavar="N",
            type=_number(int, 1, 10_000),
            default=usual.concurrency,
            help="how many jobs each executor runs at once (default: %(default)s)",
        )
        add(
            "--processes",
            type=_number(int, 1, 1000),
            metavar="N",
            help="how many executor processes share the jobs (default: 1)",
        )
        add(
            "--max-isolated",
            metavar="N",
            type=_number(int, 1, 10_000),
            default=usual.max_isolated,
            help="how many of the running jobs may be isolated (default: %(default)s)",
        )
        add(
            "--max-memory",
            metavar="MB",
            type=_number(int, 1, 10**7),
            help="replace an executor, between jobs, once its resident memory is above this",
        )
        add(
            "--max-jobs",
            metavar="N",
            type=_number(int, 1, 10**9),
            help="replace an executor after this many jobs",
        )
        for name, least, meaning in (
            ("lease", 1, "until the jobs of a dead worker are recovered"),
            ("grace", 0, "that running jobs get to finish after SIGTERM"),
            ("poll", 0.01, "between an idle worker's looks for due jobs"),
        ):
            add(
                f"--{name}",
                metavar="SECONDS",
                type=_number(float, least, DAY),
                default=getattr(usual, name),
                help=f"seconds {meaning} (default: %(default)s)",
            )
        add("--burst", action="store_true", help="recover leases, run what is due, and exit")
        add("--maintenance-only", action="store_true", help="run the maintenance loop and no jobs")
        add(
            "--health-file",
            metavar="PATH",
            help="touch this file every second while the worker is healthy, for a liveness probe",
        )

    def handle(self, **given: Any) -> None:
        if given["maintenance_only"] and given["queues"]:
            raise CommandError("--maintenance-only runs no jobs, so it takes no --queues.")
        options = Options(
            queues=_queues(given["queues"]),
            concurrency=0 if given["maintenance_only"] else given["concurrency"],
            processes=given["processes"] or 1,
            max_isolated=given["max_isolated"],
            max_memory=given["max_memory"] and given["max_memory"] * MEGABYTE,
            max_jobs=given["max_jobs"],
            lease=given["lease"],
            grace=given["grace"],
            poll=given["poll"],
            burst=given["burst"],
            health_file=given["health_file"] and Path(given["health_file"]).absolute(),
        )
        configure_log(given["verbosity"])
        try:
            load_wrappers()
        except ImproperlyConfigured as error:
            raise CommandError(error) from None
        with ExitStack() as stack:
            if launcher := self._start_launcher(options, given["verbosity"]):
                stack.callback(launcher.close)
                stack.enter_context(quick_thread_switches())
            self._check_database(options)
            if options.health_file:
                _create_health_file(options.health_file)
                stack.callback(options.health_file.unlink, missing_ok=True)
            worker = WorkerProcess(options, launcher)
            stack.enter_context(on_stop_signal(worker.stop))
            try:
                worker.run()
            except ExecutorsCannotStart as error:
                raise CommandError(error) from None

    def _start_launcher(self, options: Options, verbosity: int) -> Launcher | None:
        """``None`` to run handlers on threads of the calling program.

        A host's test needs that, to keep its database, settings and mocks. So does a program that
        cannot be forked, since a spawned copy would lack whatever it has set up.
        """
        in_transaction = any(c.in_atomic_block for c in connections.all(initialized_only=True))
        if not self._is_own_program and (options.burst or in_transaction):
            return None
        close_connections()
        modules = registry.declaring_modules()
        if can_fork():
            return Launcher(SetUp("fork", modules, verbosity))
        if self._is_own_program:
            logger.info("This process cannot be forked safely, so executors are spawned.")
            return Launcher(SetUp("spawn", modules, verbosity))
        logger.warning("The calling program cannot be forked, so handlers run on its threads.")
        return None

    def _check_database(self, options: Options) -> None:
        try:
            # The host's pool would wait for half a minute before it said that the database is down.
            with dedicated_connection() if self._is_own_program else nullcontext():
                require_tables()
                self.check(tags=[Tags.database], databases=[config().database])
                _warn_of_unused(options.queues)
        except CommandError as error:
            if options.burst or not isinstance(error.__cause__, OperationalError):
                raise
            logger.warning("%s The worker waits for it.", error)


def _create_health_file(path: Path) -> None:
    """The worker deletes the file when it stops, so it must not be one that holds anything."""
    try:
        if path.is_dir() or (path.exists() and path.stat().st_size):
            raise CommandError(f"--health-file: {path} is a folder, or a file that is not empty.")
        path.touch()
    except OSError as error:
        raise CommandError(f"--health-file: {path} cannot be written ({error.strerror}).") from None


def _queues(given: str | list[str] | None) -> tuple[str, ...]:
    if given is None:
        return ()
    text = given if isinstance(given, str) else ",".join(given)
    try:
        names = [checked_queue(name.strip()) for name in text.split(",") if name.strip()]
    except ValueError as error:
        raise CommandError(f"--queues: {error}") from None
    if not names:
        raise CommandError("--queues names no queue. Leave it out to serve all of them.")
    return tuple(dict.fromkeys(names))


def _warn_of_unused(queues: tuple[str, ...]) -> None:
    declared = registry.declared_queues()
    for name in queues:
        if name not in declared and not Job.objects.filter(queue=name).exists():
            near = difflib.get_close_matches(name, declared, n=1)
            hint = f" Did you mean {near[0]!r}?" if near else ""
            logger.warning("No job type and no job uses the queue %r.%s", name, hint)


def _number(kind: type[float], least: float, most: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            if least <= (value := kind(text)) <= most:
                return value
        except ValueError:
            pass
        what = "a whole number" if kind is int else "a number of seconds"
        raise ArgumentTypeError(f"must be {what} from {least:g} to {most:,}, not {text!r}")

    return parse
