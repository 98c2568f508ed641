from heapq import nsmallest
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from jobs.conf import config
from jobs.management.store_command import require_tables, resumable_progress
from jobs.store.rekey import count_values, rekey

MAX_LISTED_JOBS = 20


class Command(BaseCommand):
    help = "Encrypt every payload, output and error under the newest key, and protect all keys."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--dry-run", action="store_true", help="count, and change nothing")

    def handle(self, *, dry_run: bool, verbosity: int, **given: Any) -> None:
        if not config().encryption_keys:
            raise CommandError('BACKWAVE["ENCRYPTION_KEYS"] is empty. Put the new key first in it.')
        require_tables()
        seen = rewritten = unreadable = 0
        named: list[int] = []
        with resumable_progress(count_values(), "values", verbosity) as bar:
            for step in rekey(dry_run=dry_run):
                seen += step.seen
                rewritten += step.rewritten
                unreadable += len(step.unreadable)
                named = nsmallest(MAX_LISTED_JOBS, {*named, *filter(None, step.unreadable)})
                bar.update(step.seen)
        verb = "Would re-encrypt" if dry_run else "Re-encrypted"
        self.stdout.write(f"{verb} {rewritten:,} of {seen:,} values.")
        if unreadable:
            jobs = f" The first jobs: {', '.join(map(str, named))}." if named else ""
            raise CommandError(
                f"No key opens {unreadable:,} of the values, so they were left as they are. "
                f"Add the key that wrote them.{jobs}"
            )
