"""Keeping the index current: when to fold, build, rebuild or switch off."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db.migrations import Migration
from tqdm import tqdm

from jobs import db
from jobs.conf import config
from jobs.core.fields import INDEXED_COLUMNS
from jobs.db import sql
from jobs.index import folding, ownership, triggers
from jobs.index.status import Status, read_status

# A fold rewrites a few hundred kilobytes however little has changed, so a short log waits.
# The length is in characters, and the wait in microseconds.
SHORT_LOG_TEXT = 1000
SHORT_LOG_WAIT = 10 * 10**6
# One call of maintain() starts no further step after this long.
MAINTAIN_SECONDS = 0.5
# SQLite has no queue for its write lock: other writers get it only by retrying in a gap.
SQLITE_PAUSE = 0.1

# Every release takes the same advisory lock, so two formats never write the index at once.
_LOCK_ID = int.from_bytes(b"backwidx")


def maintain() -> bool:
    """Fold or build for a short time, unless another process does. True if work remains."""
    status = read_status()
    if not config().facet_index:
        if status:
            switch_off(wait=False)
    elif not (_can_wait(status) or ownership.is_used_by_other_format(status)):
        deadline = time.monotonic() + MAINTAIN_SECONDS
        while not advance(wait=False):
            if time.monotonic() > deadline:
                return True
    return False


def advance(*, wait: bool = True) -> bool:
    """Take one step, in one transaction. True if there is nothing more for this process to do."""
    with _index_lock(wait=wait) as locked:
        if not locked:
            return True
        status = read_status()
        if ownership.is_used_by_other_format(status):
            return True
        if not status or status.needs_rebuild:
            _start_build(status)
            return False
        if status.is_usable and not status.log:
            return True
        fold = folding.Fold(status)
        emptied = fold.fold_log()
        fold.build_block()
        fold.finish()
        return emptied and fold.unbuilt_from is None


def catch_up(*, progress: bool = False) -> None:
    """Finish any build and fold the log, unless another format's workers keep the index."""
    _start_build_if_needed()
    first, last = sql.fetch_unscoped(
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
                time.sleep(SQLITE_PAUSE)
        bar.update(total - bar.n)


def rebuild(*, progress: bool = False) -> None:
    """Build the index anew. Jobs keep running, and reads use plain SQL until it is done."""
    with _index_lock():
        _start_build(read_status())
    catch_up(progress=progress)


def switch_off(*, wait: bool = True) -> None:
    with _index_lock(wait=wait) as locked:
        if locked:
            triggers.remove()
            folding.clear()


def forget_removed_tags() -> None:
    """Leave no text of deleted tags in the index, nor in any cache after its next read."""
    if not config().facet_index:
        switch_off()
        return
    catch_up()
    with _index_lock():
        if (status := read_status()) and status.is_own_format:
            folding.drop_history(before=status.version)
        else:
            # This process cannot fold another format. That format's workers build it again.
            folding.clear()


@contextmanager
def bulk_load(*, progress: bool = False) -> Iterator[None]:
    """Write many jobs without logging each, and build the index afterwards.

    If the block fails, a worker's maintenance builds it.
    """
    switch_off()
    yield
    if config().facet_index:
        rebuild(progress=progress)


def before_migrate(*, using: str, plan: list[tuple[Migration, bool]], **kwargs: Any) -> None:
    """Remove the triggers, which forces a rebuild, if this app's migrations could break them.

    SQLite alters a table by remaking it, which can also reuse ids. Going backwards drops the log.
    """
    ours = [backwards for step, backwards in plan if step.app_label == "backwave"]
    if db.is_migrated_here(using) and ours and (any(ours) or not db.is_postgres()):
        with _index_lock():
            triggers.remove()


def after_migrate(*, using: str, **kwargs: Any) -> None:
    """Set the index up, also after ``flush``. If there are jobs, a worker finishes the build."""
    if not (db.is_migrated_here(using) and _is_migrated()):
        return
    if config().facet_index:
        _start_build_if_needed()
    else:
        switch_off()


def _is_migrated() -> bool:
    """Whether the columns that the index needs exist: ``migrate`` can stop at any migration."""
    needed = {
        "backwave_index_version": {"format", "merged_below"},
        "backwave_index_log": {"removed_keys"},
        "backwave_job": set(INDEXED_COLUMNS),
    }
    introspection = db.connection().introspection
    if not needed.keys() <= set(introspection.table_names()):
        return False
    with db.connection().cursor() as cursor:
        return all(
            columns <= {each.name for each in introspection.get_table_description(cursor, table)}
            for table, columns in needed.items()
        )


def _can_wait(status: Status | None) -> bool:
    if not (status and status.is_usable):
        return False
    age = folding.now_microseconds() - status.version
    return not status.log or (len(status.log) < SHORT_LOG_TEXT and age < SHORT_LOG_WAIT)


def _start_build_if_needed() -> None:
    """For commands, which run once: only live workers of another format hold them back."""

    def is_needed(status: Status | None) -> bool:
        return not status or (status.needs_rebuild and not ownership.has_other_workers(status))

    if is_needed(read_status()):
        with _index_lock():
            if is_needed(status := read_status()):
                _start_build(status)


def _start_build(status: Status | None) -> None:
    if not (status and status.is_own_format and status.has_triggers):
        triggers.install()
    folding.start_build()


@contextmanager
def _index_lock(*, wait: bool = True) -> Iterator[bool]:
    """A transaction that holds the index's lock: two folds at once would lose changes."""
    outermost = not db.connection().in_atomic_block
    with db.writing():
        if not db.is_postgres():
            yield True
            return
        if outermost:
            sql.execute("SET LOCAL jit = off")
        if wait:
            sql.execute("SELECT pg_advisory_xact_lock(%s)", [_LOCK_ID])
            yield True
        else:
            # Writers block while a change of triggers waits for its lock, so limit that wait.
            sql.execute("SET LOCAL lock_timeout = '500ms'")
            yield sql.fetch_unscoped("SELECT pg_try_advisory_xact_lock(%s)", [_LOCK_ID])[0][0]
