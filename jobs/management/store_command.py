"""Helpers for commands that use the job tables: a check that they exist, and a progress bar."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from django.core.management.base import CommandError
from django.db import Error, OperationalError
from tqdm import tqdm

from jobs import db
from jobs.codec.encoding import error_type_of
from jobs.models import Job


def require_tables() -> None:
    try:
        tables = db.connection().introspection.table_names()
    except OperationalError as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise CommandError(f"The database cannot be reached: {cause}.") from error
    if Job._meta.db_table not in tables:
        alias = "" if db.alias() == "default" else f" backwave --database {db.alias()}"
        raise CommandError(f"The jobs' tables do not exist yet. Run `migrate{alias}` first.")


@contextmanager
def resumable_progress(total: int, unit: str, verbosity: int) -> Iterator["tqdm[NoReturn]"]:
    """A progress bar for work that commits as it goes, and so can simply be run again."""
    every = 0.1 if sys.stderr.isatty() else 5
    with tqdm(
        total=total, unit=f" {unit}", disable=not verbosity, delay=0.5, mininterval=every
    ) as bar:
        advice = "What is done is kept; run the command again to go on."
        try:
            yield bar
        except KeyboardInterrupt:
            raise CommandError(f"Interrupted. {advice}", returncode=130) from None
        except Error as error:
            # A database's message can quote the row that it refused.
            raise CommandError(f"The database raised {error_type_of(error)}. {advice}") from None
