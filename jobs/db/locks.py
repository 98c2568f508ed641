"""Going on with other work, where a host's open transaction holds a lock."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import OperationalError

from jobs import db
from jobs.db import sql
from jobs.db.dedicated import is_lock_timeout


class Locked(Exception):
    """The block met a lock, and was undone."""


@contextmanager
def without_waiting() -> Iterator[None]:
    """A savepoint in a write transaction. On SQLite, that transaction has every lock already."""
    if not db.is_postgres():
        yield
        return
    try:
        with db.writing():
            # An insert that meets another's row has no NOWAIT.
            ((usual, _),) = sql.fetch(
                "SELECT current_setting('lock_timeout'), set_config('lock_timeout', '5ms', true)"
            )
            yield
            sql.execute("SELECT set_config('lock_timeout', %s, true)", [usual])
    except OperationalError as error:
        if is_lock_timeout(error):
            raise Locked from None
        raise
