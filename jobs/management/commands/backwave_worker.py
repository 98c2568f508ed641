import difflib
import logging
import os
import sys
from argparse import ArgumentTypeError
from collections.abc import Callable
from typing import Any, NoReturn

from django.core.exceptions import ImproperlyConfigured
from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import OperationalError

from jobs.client import registry
from jobs.client.job_type import checked_queue
from jobs.management.store_command import require_tables
from jobs.models import Job
from jobs.worker.connections import close_connections
from jobs.worker.options import Options
from jobs.worker.process import WorkerProcess
from jobs.worker.stopping import on_stop_signal, signals_held
from jobs.worker.supervisor import REPLACE_ME, SUPERVISED, Supervisor, obey_supervisor, own_command
from jobs.worker.wrappers import load_wrappers

logger = logging.getLogger("jobs.worker")

DAY = 24 * 3600


class Command(BaseCommand):
    help = "Run jobs, and the maintenance loop, until stopped."
    _called_from_command_line: bool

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
            help="how many jobs a process runs at once (default: %(default)s)",
        )
        add(
            "--processes",
            type=_number(int, 1, 1000),
            metavar="N",
            help="run this many processes, and replace those that die",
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

    def handle(self, **given: Any) -> None:
        if given["maintenance_only"] and given["queues"]:
            raise CommandError("--maintenance-only runs no jobs, so it takes no --queues.")
        options = Options(
            queues=_queues(given["queues"]),
            concurrency=0 if given["maintenance_only"] else given["concurrency"],
            lease=given["lease"],
            grace=given["grace"],
            poll=given["poll"],
            burst=given["burst"],
            supervised=bool(os.environ.pop(SUPERVISED, "")),
        )
        _show_log(given["verbosity"])
        self._check_setup(options)
        if given["processes"] and not options.supervised:
            if not self._called_from_command_line:
                raise CommandError("--processes works only from the command line.")
            supervisor = Supervisor(given["processes"], burst=options.burst)
            with on_stop_signal(supervisor.stop):
                supervisor.run()
        else:
            while self._work(options):
                pass

    def _check_setup(self, options: Options) -> None:
        try:
            load_wrappers()
            require_tables()
            if not options.supervised:
                _warn_of_unused(options.queues)
        except ImproperlyConfigured as error:
            raise CommandError(error) from None
        except CommandError as error:
            if options.burst or not isinstance(error.__cause__, OperationalError):
                raise
            logger.warning("%s The worker waits for it.", error)
        if self._called_from_command_line:
            close_connections()

    def _work(self, options: Options) -> bool:
        """Run one worker, and say whether another must take its place in this process."""
        worker = WorkerProcess(options)
        if options.supervised:
            obey_supervisor(worker.stop)
        with on_stop_signal(worker.stop):
            worker.run()
            if not worker.dispatcher.abandoned:
                return False
            # A program that called this command is not ours to end or to start again.
            if not self._called_from_command_line:
                return not worker.dispatcher.stopping
            _leave_handlers_behind(worker)


def _leave_handlers_behind(worker: WorkerProcess) -> NoReturn:
    """A thread cannot be stopped, and a normal exit may wait for it."""
    with signals_held():
        if not worker.dispatcher.stopping:
            logger.warning("A handler that timed out is still running. Replacing the process.")
        logging.shutdown()
        sys.stdout.flush()
        if worker.dispatcher.stopping:
            os._exit(0)
        if worker.options.supervised:
            os._exit(REPLACE_ME)
        os.execv(sys.executable, own_command())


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


def _show_log(verbosity: int) -> None:
    """Speak up in a project that has set up no logging, and follow ``--verbosity``."""
    ours = logging.getLogger("jobs")
    if not logger.hasHandlers():
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        ours.addHandler(handler)
        ours.setLevel(ours.level or logging.INFO)
    if verbosity != 1:
        ours.setLevel(logging.DEBUG if verbosity else logging.WARNING)
