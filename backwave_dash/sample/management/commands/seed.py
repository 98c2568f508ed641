import re
from argparse import ArgumentParser, ArgumentTypeError
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from backwave_dash.migration_check import migration_advice
from backwave_dash.sample.seeding import NotEmpty, seed_jobs
from jobs.models import Job

MAX_JOBS = 100_000_000


def job_count(text: str) -> int:
    """``20000``, ``20,000`` or ``20_000``."""
    if re.fullmatch(r"\d{1,9}|\d{1,3}([,_]\d{3}){1,2}", text.strip()):
        count = int(text.replace(",", ""))
        if 1 <= count <= MAX_JOBS:
            return count
    raise ArgumentTypeError(f"{text!r} is not a whole number from 1 to {MAX_JOBS:,}")


class Command(BaseCommand):
    help = "Fills a database that holds no jobs with 30 days of sample jobs, and one incident."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--jobs", type=job_count, required=True, metavar="N", help="how many")
        parser.add_argument(
            "--seed", type=int, default=0, metavar="S", help="the same S gives the same jobs"
        )

    def handle(self, *, jobs: int, seed: int, verbosity: int, **options: Any) -> None:
        if advice := migration_advice():
            raise CommandError(advice)
        try:
            seed_jobs(jobs, seed, progress=verbosity > 0)
        except NotEmpty:
            raise CommandError(
                "This database already holds jobs, and sample jobs must not mix with them. "
                "Point BACKWAVE_DATA_DIR or DATABASE_URL at an empty one."
            ) from None
        except KeyboardInterrupt:
            loaded = "Every job was" if Job.objects.exists() else "Nothing was"
            raise CommandError(f"Interrupted. {loaded} loaded.", returncode=130) from None
        if verbosity:
            self.stdout.write(f"Loaded {jobs:,} jobs.")
