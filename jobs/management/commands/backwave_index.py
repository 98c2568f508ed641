from typing import Any

from django.core.management.base import CommandError, CommandParser

from jobs import monitor
from jobs.conf import config
from jobs.core.wording import printable, quote_if_needed
from jobs.index import maintenance, ownership
from jobs.index.status import read_status
from jobs.management.operator_command import OperatorCommand
from jobs.management.store_command import require_tables
from jobs.management.terminal import counted
from jobs.monitor.selection.verify import find_differences

SHOWN = 20
OTHER_FORMAT = (
    "Workers of another release keep the index in their format, so this release reads with plain "
    "SQL. Its own workers rebuild the index once those have stopped."
)


class Command(OperatorCommand):
    help = "Bring the facet index up to date. Jobs keep running meanwhile."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--rebuild", action="store_true", help="Start over from the tables.")
        parser.add_argument(
            "--verify", action="store_true", help="Then compare with plain SQL; fail if it differs."
        )

    def handle(self, *args: str, **options: Any) -> None:
        rebuild, verify = options["rebuild"], options["verify"]
        require_tables()
        if not config().facet_index:
            if rebuild or verify:
                raise CommandError('The index is switched off: BACKWAVE["FACET_INDEX"] is False.')
            maintenance.switch_off()
            self.stdout.write("The index is switched off, and its triggers and rows are gone.")
            return
        if ownership.has_other_workers(read_status()):
            if rebuild or verify:
                raise CommandError(OTHER_FORMAT)
            self.stdout.write(OTHER_FORMAT)
            return
        (maintenance.rebuild if rebuild else maintenance.catch_up)(
            progress=options["verbosity"] > 0
        )
        status = read_status()
        if not (status and status.is_own_format):
            raise CommandError("Another process has taken over the index or has switched it off.")
        self.stdout.write(f"The index is up to date, with {counted(monitor.count_jobs(), 'job')}.")
        if status.identifiers:
            keys = ", ".join(
                quote_if_needed(key) if key else "(labels)" for key in sorted(status.identifiers)
            )
            self.stdout.write(f"Identifier keys, whose values are searched and not listed: {keys}")
        if verify:
            self._verify()

    def _verify(self) -> None:
        differences = find_differences()
        if differences is None:
            raise CommandError("Another process is rebuilding the index or has switched it off.")
        for difference in differences[:SHOWN]:
            self.stderr.write(printable(difference))
        if differences:
            raise CommandError(
                f"The index has {counted(len(differences), 'difference')} from plain SQL. "
                "Run backwave_index --rebuild."
            )
        self.stdout.write("It equals plain SQL.")
