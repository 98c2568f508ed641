"""Keeping the index current: when to fold, build, start over or switch off."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db.migrations import Migration
from tqdm import tqdm

from jobs import db
from jobs.conf import config
from jobs.db import sql
from jobs.index import folding, triggers
from jobs.index.status import Status, read_status

# A fold rewrites a few hundred kilobytes however little has changed, so a short log waits.
SHORT_LOG_TEXT = 1000
SHORT_LOG_WAIT = 10 * 10**6
TURN_SECONDS = 0.5
# SQLite has no queue for its write lock: other writers get it only by retrying in a gap.
SQLITE_REST = 0.1

_LOCK = int.from_bytes(b"backwidx")


def maintain() -> bool:
    """Do a short turn of what the index needs, unless another process is. True if work remains."""
    status = read_status()
    if not config().facet_index:
        if status:
            switch_off(wait=False)
    elif not (status and _can_wait(status)):
        deadline = time.monotonic() + TURN_SECONDS
        while not advance(wait=False):
            if time.monotonic() > deadline:
                return True
    return False


def advance(*, wait: bool = True) -> bool:
    """Take one step, in one transaction. True if there is nothing more for this process to do."""
    with _folder(wait=wait) as locked:
        if not locked:
            return True
        status = read_status()
        if not (status and status.is_sound):
            _start_over(status)
            return False
        if status.is_usable and not status.log:
            return True
        fold = folding.Fold(status)
        emptied = fold.take_log()
        fold.build_block()
        fold.finish()
        return emptied and fold.unbuilt_from is None


def catch_up(*, progress: bool = False) -> None:
    """Finish any build and fold the log."""
    first, last = sql.fetch(
        "SELECT (SELECT min(id) FROM backwave_job), (SELECT max(id) FROM backwave_job)"
    )[0]
    total = last - first + 1 if last else 0
    with tqdm(
        desc="Indexing", total=total, unit=" ids", unit_scale=True, disable=not progress or None
    ) as bar:
        while not advance():
            if (status := read_status()) and status.unbuilt_from:
                bar.update(min(max(status.unbuilt_from - (first or 0), 0), total) - bar.n)
            if not db.is_postgres():
                time.sleep(SQLITE_REST)
        bar.update(total - bar.n)


def rebuild(*, progress: bool = False) -> None:
    """Start over. Jobs keep running, and reads use plain SQL until it is done."""
    with _folder():
        _start_over(read_status())
    catch_up(progress=progress)


def switch_off(*, wait: bool = True) -> None:
    with _folder(wait=wait) as locked:
        if locked:
            triggers.remove()
            folding.clear()


def forget_removed_tags() -> None:
    """Leave no text of deleted tags in the index, nor in any cache after its next read."""
    if not config().facet_index:
        switch_off()
        return
    catch_up()
    with _folder():
        if status := read_status():
            folding.drop_history(before=status.version)


@contextmanager
def bulk_load(*, progress: bool = False) -> Iterator[None]:
    """Write many jobs without logging each, and build the index afterwards.

    If the block fails, the next maintenance turn builds it.
    """
    switch_off()
    yield
    if config().facet_index:
        rebuild(progress=progress)


def before_migrate(*, using: str, plan: list[tuple[Migration, bool]], **kwargs: Any) -> None:
    """Take the triggers off, and so start over, if our own migrations could trip over them.

    SQLite alters a table by remaking it, which can also reuse ids. Going backwards drops the log.
    """
    ours = [backwards for step, backwards in plan if step.app_label == "backwave"]
    if using == db.alias() and ours and (any(ours) or not db.is_postgres()):
        with _folder():
            triggers.remove()


def after_migrate(*, using: str, **kwargs: Any) -> None:
    """Also runs after ``flush``. An empty index is ready at once; a worker builds any other."""
    if using != db.alias():
        return
    if "backwave_index_log" not in db.connection().introspection.table_names():
        return
    status = read_status()
    if not config().facet_index:
        switch_off()
    elif not (status and status.is_sound):
        with _folder():
            _start_over(read_status())


def _can_wait(status: Status) -> bool:
    return status.is_usable and (
        not status.log
        or (len(status.log) < SHORT_LOG_TEXT and folding.clock() - status.version < SHORT_LOG_WAIT)
    )


def _start_over(status: Status | None) -> None:
    if not (status and status.has_triggers):
        triggers.install()
    folding.start_over()


@contextmanager
def _folder(*, wait: bool = True) -> Iterator[bool]:
    """A transaction that holds the folder's lock: two folds at once would lose changes."""
    outermost = not db.connection().in_atomic_block
    with db.writing():
        if not db.is_postgres():
            yield True
            return
        if outermost:
            # A snapshot from before the lock would miss the previous fold.
            sql.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
            sql.execute("SET LOCAL jit = off")
            # A frozen process must not keep the lock.
            sql.execute("SET LOCAL idle_in_transaction_session_timeout = '60s'")
        if wait:
            sql.execute("SELECT pg_advisory_xact_lock(%s)", [_LOCK])
            yield True
        else:
            # Writers queue behind a change of triggers, so a worker soon gives up on one.
            sql.execute("SET LOCAL lock_timeout = '500ms'")
            yield sql.fetch("SELECT pg_try_advisory_xact_lock(%s)", [_LOCK])[0][0]
