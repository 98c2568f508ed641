from datetime import timedelta
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from jobs.conf import config
from jobs.core.durations import parse_duration
from jobs.core.states import FINISHED_STATES
from jobs.index.maintenance import catch_up
from jobs.management.store_command import require_tables, resumable_progress
from jobs.management.terminal import counted
from jobs.store.prune import expired, prune


class Command(BaseCommand):
    help = (
        "Delete finished jobs that are past an age, with their attempts and tags. "
        'With no age given, those of BACKWAVE["RETENTION"] apply.'
    )

    def add_arguments(self, parser: CommandParser) -> None:
        for state in FINISHED_STATES:
            name = state.replace("_", "-")
            parser.add_argument(
                f"--{name}",
                metavar="AGE",
                help=f"delete {name} jobs that finished this long ago, such as 12h or 30d",
            )
        parser.add_argument("--dry-run", action="store_true", help="count, and delete nothing")

    def handle(self, *, dry_run: bool, verbosity: int, **given: Any) -> None:
        named = [state for state in FINISHED_STATES if given[state] is not None]
        ages = {state: _age(given[state]) for state in named} or config().retention
        if not ages:
            raise CommandError(
                'Give an age, such as --succeeded 7d, or set BACKWAVE["RETENTION"]. '
                "Nothing was deleted."
            )
        require_tables()
        counts = {state: expired(state, age).count() for state, age in ages.items()}
        if not dry_run:
            with resumable_progress(sum(counts.values()), "jobs", verbosity) as bar:
                counts = dict.fromkeys(ages, 0)
                for state, deleted in prune(ages):
                    counts[state] += deleted
                    bar.update(deleted)
                if config().facet_index:
                    catch_up()  # There may be no worker to empty the index's log.
        for state, count in counts.items():
            jobs = counted(count, f"{state.replace('_', '-')} job")
            self.stdout.write(f"{'Would delete' if dry_run else 'Deleted'} {jobs}.")


def _age(given: object) -> timedelta:
    try:
        return parse_duration(str(given))
    except ValueError as error:
        raise CommandError(error) from None
