"""Folding: moving the log of changed jobs into the bitmaps.

The caller holds the index's lock. No job row is ever locked.

A fold needs no snapshot. If it sees a change newer than the log rows that it read, that change
has a log row of its own, which stays: readers ignore the bitmaps for that job until the next fold.
"""

import json
from collections.abc import Collection

from pyroaring import BitMap64

from jobs.core.field_types import MAX_JOB_ID
from jobs.core.fields import INDEX_FORMAT
from jobs.db import sql
from jobs.index import segments, stored_bitmaps, terms, triggers
from jobs.index.status import Status
from jobs.index.terms import MANY_VALUES
from jobs.models import Tag

LOG_ROWS_PER_FOLD = 50_000
IDS_PER_FOLD = 30_000

# A key with more values than this is an identifier however often they repeat, since each
# process keeps every bitmap in memory.
TOO_MANY_VALUES = 50_000

# How long versions are kept, in microseconds. A cache that has been idle for longer reloads.
HISTORY = 3600 * 10**6


def now_microseconds() -> int:
    """By the database's own clock. On a test's frozen one, two versions could get one number."""
    return int(sql.fetch_unscoped(f"SELECT {sql.microseconds_now()}")[0][0])


def clear() -> None:
    for table in ("version", "bitmap", "log"):
        sql.execute(f"DELETE FROM backwave_index_{table}")


def start_build() -> None:
    """Empty the index, and mark every job as not yet indexed."""
    clear()
    _add_version(now_microseconds(), _first_job_from(0), 0, ())


def drop_history(before: int) -> None:
    """Forget older versions, and the emptied rows that only caches of those versions need."""
    sql.execute("DELETE FROM backwave_index_version WHERE version < %s", [before])
    sql.execute("DELETE FROM backwave_index_bitmap WHERE size = 0 AND version <= %s", [before])


class Fold:
    """The step from one version of the bitmaps to the next."""

    def __init__(self, status: Status) -> None:
        self.status = status
        self.version = max(status.version + 1, now_microseconds())
        self.unbuilt_from = status.unbuilt_from
        self.merged_below = status.merged_below
        self.identifiers = set(status.identifiers)

    def fold_log(self) -> bool:
        """Move the oldest log rows into the bitmaps. True if that was all of them."""
        rows = sql.fetch_unscoped(f"""
            SELECT id, job_ids, tags_removed, removed_keys FROM (
                SELECT *, sum(length(job_ids)) OVER (ORDER BY id) - length(job_ids) AS earlier
                FROM (SELECT * FROM backwave_index_log ORDER BY id LIMIT {LOG_ROWS_PER_FOLD}) AS log
            ) AS log WHERE earlier < {IDS_PER_FOLD * 8}
        """)
        listed = ",".join(job_ids for _, job_ids, *_ in rows)
        if triggers.EVERY_JOB in listed:
            clear()
            self.unbuilt_from = self.merged_below = 0
            return True
        ids = sql.parse_ids(listed)
        removals = [(job_ids, keys) for _, job_ids, removed, keys in rows if removed]
        lost_tags = sql.parse_ids(",".join(job_ids for job_ids, _ in removals))
        lost_keys = {key for keys in {keys for _, keys in removals} for key in json.loads(keys)}
        while ids:
            blocks = segments.tag_blocks(ids.min() // terms.BLOCK_SIZE, self.merged_below)
            inside = ids & terms.block_ids(blocks.start, len(blocks))
            self._rewrite(blocks, inside, lost_keys if inside.intersect(lost_tags) else ())
            ids -= inside
        if lost_tags:
            # Not those found by this fold: caches learn of an identifier from a version's row.
            self.identifiers -= {key for key in self.status.identifiers if not _is_in_use(key)}
        # Exactly the rows that were read: one with a lower id may have committed since.
        taken = sql.among_ids("id", BitMap64([id for id, *_ in rows]))
        sql.execute(f"DELETE FROM backwave_index_log WHERE {taken}")
        return len(rows) < LOG_ROWS_PER_FOLD and len(listed) - len(rows) + 1 < IDS_PER_FOLD * 8

    def build_block(self) -> None:
        """Index the next block that the build has not reached, if there is one."""
        if self.unbuilt_from is not None:
            block = self.unbuilt_from // terms.BLOCK_SIZE
            self._rewrite(range(block, block + 1), terms.block_ids(block), None)
            self.unbuilt_from = _first_job_from((block + 1) * terms.BLOCK_SIZE)

    def finish(self) -> None:
        merged_below = segments.merge_next(self.merged_below, self.unbuilt_from, self.version)
        _add_version(self.version, self.unbuilt_from, merged_below, self.identifiers)
        if self.status.oldest_version < self.status.version - 2 * HISTORY:
            drop_history(before=self.status.version - HISTORY)

    def _rewrite(self, blocks: range, ids: BitMap64, lost_keys: Collection[str] | None) -> None:
        """Read these jobs from the tables, and save the bitmaps that differ.

        The blocks share their rows of tags. The jobs may have lost tags of the ``lost_keys``, or
        with ``None`` of any key.
        """
        rows, has_new_block = [], False
        for block in blocks:
            if inside := ids & terms.block_ids(block):
                stored = stored_bitmaps.read_fields(block)
                rows += _changed_rows(block, inside, stored, terms.read_fields(inside))
                has_new_block |= not stored
        fresh = terms.read_tags(ids, self.identifiers)
        stored = stored_bitmaps.read_tags(blocks.start, fresh, lost_keys)
        rows += _changed_rows(blocks.start, ids, stored, fresh)
        stored_bitmaps.save(rows, self.version)
        grown_keys = {
            key
            for (dimension, key), values in fresh.items()
            if dimension == "tag" and values.keys() - stored.get((dimension, key), {}).keys()
        }
        if grown_keys:
            # Counting values across all blocks is slow, so that is done only when a block is new.
            if has_new_block:
                found = _identifiers_overall()
            else:
                found = _identifiers_in_block(blocks.start, grown_keys)
            for key in found:
                self.identifiers.add(key)
                stored_bitmaps.delete_values(key)


def _changed_rows(
    block: int, ids: BitMap64, stored: terms.Bitmaps, fresh: terms.Bitmaps
) -> list[stored_bitmaps.Row]:
    return [
        (block, *group, value, bitmap)
        for group in stored.keys() | fresh.keys()
        for value, bitmap in terms.changes(stored.get(group, {}), ids, fresh.get(group, {})).items()
    ]


def _identifiers_in_block(block: int, keys: Collection[str]) -> list[str]:
    table, parameter = stored_bitmaps.values_of(block, keys)
    rows = sql.fetch_unscoped(
        f"SELECT key FROM {table} GROUP BY key HAVING {_has_too_many_values()}", [parameter]
    )
    return [key for (key,) in rows]


def _identifiers_overall() -> list[str]:
    rows = sql.fetch_unscoped(f"""
        SELECT key FROM (
            SELECT key, sum(size) AS size FROM backwave_index_bitmap
            WHERE dimension = 'tag' AND size > 0 GROUP BY key, value
        ) AS counted GROUP BY key HAVING {_has_too_many_values()}
    """)
    return [key for (key,) in rows]


def _has_too_many_values() -> str:
    """An aggregate condition on one key's rows, each of which is a value with its ``size``."""
    return (
        f"count(*) > {MANY_VALUES} AND (count(*) * 2 > sum(size) OR count(*) > {TOO_MANY_VALUES})"
    )


def _add_version(
    version: int, unbuilt_from: int | None, merged_below: int, identifiers: Collection[str]
) -> None:
    sql.execute(
        """INSERT INTO backwave_index_version
            (version, format, unbuilt_from, merged_below, identifiers)
        VALUES (%s, %s, %s, %s, %s)""",
        [version, INDEX_FORMAT, unbuilt_from, merged_below, json.dumps(sorted(identifiers))],
    )


def _is_in_use(key: str) -> bool:
    # Ordering forces the index. PostgreSQL may otherwise scan the table for a key that is gone.
    return Tag.objects.filter(key=key or None).order_by("value").values("value").first() is not None


def _first_job_from(id: int) -> int | None:
    if id > MAX_JOB_ID:
        return None
    first: int | None = sql.fetch_unscoped("SELECT min(id) FROM backwave_job WHERE id >= %s", [id])[
        0
    ][0]
    return first
