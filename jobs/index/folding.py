"""Folding: moving the log of changed jobs into the bitmaps.

The caller holds the index's lock. No job row is ever locked.

A fold needs no snapshot. If it sees a change newer than the log rows that it read, that change
has a log row of its own, which stays: readers ignore the bitmaps for that job until the next fold.
"""

import json
from collections import defaultdict
from collections.abc import Collection

from pyroaring import BitMap64

from jobs import db
from jobs.db import sql
from jobs.fields import INDEX_FORMAT
from jobs.index import terms, triggers
from jobs.index.status import Status
from jobs.index.terms import MANY_VALUES
from jobs.models import Tag
from jobs.query import MAX_JOB_ID

LOG_ROWS_PER_FOLD = 50_000
IDS_PER_FOLD = 30_000

# A key with more values than this is an identifier however often they repeat, since each
# process keeps every bitmap in memory.
TOO_MANY_VALUES = 50_000

# How long versions are kept, in microseconds. A cache that has been idle for longer reloads.
HISTORY = 3600 * 10**6

_COLUMNS = "block, dimension, key, value, job_ids, size, version"
_UPSERT = f"""
    INSERT INTO backwave_index_bitmap ({_COLUMNS}) {{rows}}
    ON CONFLICT (block, dimension, key, value)
    DO UPDATE SET job_ids = excluded.job_ids, size = excluded.size, version = excluded.version
"""
_POSTGRES_ROWS = """
    SELECT block, dimension, key, value, decode(job_ids, 'hex'), size, version
    FROM json_to_recordset(%s::json) AS given(
        block bigint, dimension text, key text, value text, job_ids text, size int, version bigint)
"""


def now_microseconds() -> int:
    return int(db.now().timestamp() * 10**6)


def clear() -> None:
    for table in ("version", "bitmap", "log"):
        sql.execute(f"DELETE FROM backwave_index_{table}")


def start_build() -> None:
    """Empty the index, and mark every job as not yet indexed."""
    clear()
    _add_version(now_microseconds(), _first_job_from(0), ())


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
        self.identifiers = set(status.identifiers)

    def fold_log(self) -> bool:
        """Move the oldest log rows into the bitmaps. True if that was all of them."""
        rows = sql.fetch(f"""
            SELECT id, job_ids, tags_removed FROM (
                SELECT *, sum(length(job_ids)) OVER (ORDER BY id) - length(job_ids) AS earlier
                FROM (SELECT * FROM backwave_index_log ORDER BY id LIMIT {LOG_ROWS_PER_FOLD}) AS log
            ) AS log WHERE earlier < {IDS_PER_FOLD * 8}
        """)
        listed = ",".join(job_ids for _, job_ids, _ in rows)
        if triggers.EVERY_JOB in listed:
            clear()
            self.unbuilt_from = 0
            return True
        ids = sql.parse_ids(listed)
        lost_tags = sql.parse_ids(",".join(job_ids for _, job_ids, removed in rows if removed))
        while ids:
            block = ids.min() // terms.BLOCK_SIZE
            inside = ids & terms.block_ids(block)
            self._rewrite(block, inside, tags_removed=inside.intersect(lost_tags))
            ids -= inside
        if lost_tags:
            self.identifiers = set(filter(_is_in_use, self.identifiers))
        # Exactly the rows that were read: one with a lower id may have committed since.
        taken = sql.among_ids("id", BitMap64([id for id, _, _ in rows]))
        sql.execute(f"DELETE FROM backwave_index_log WHERE {taken}")
        return len(rows) < LOG_ROWS_PER_FOLD and len(listed) - len(rows) + 1 < IDS_PER_FOLD * 8

    def build_block(self) -> None:
        """Index the next block that the build has not reached, if there is one."""
        if self.unbuilt_from is not None:
            block = self.unbuilt_from // terms.BLOCK_SIZE
            self._rewrite(block, terms.block_ids(block), tags_removed=True)
            self.unbuilt_from = _first_job_from((block + 1) * terms.BLOCK_SIZE)

    def finish(self) -> None:
        _add_version(self.version, self.unbuilt_from, self.identifiers)
        if self.status.oldest_version < self.status.version - 2 * HISTORY:
            drop_history(before=self.status.version - HISTORY)

    def _rewrite(self, block: int, ids: BitMap64, *, tags_removed: bool) -> None:
        """Read these jobs from the tables, and save the block's bitmaps that differ."""
        fresh = terms.read_terms(ids, self.identifiers)
        # Unless tags were removed, only the tags that the jobs have now can change.
        values = {value for group, found in fresh.items() if group[0] == "tag" for value in found}
        stored = _load(block, None if tags_removed else values)
        rows, has_new_tag = [], False
        for group in stored.keys() | fresh.keys():
            old = stored.get(group, {})
            for value, bitmap in terms.changes(old, ids, fresh.get(group, {})).items():
                bitmap.run_optimize()
                rows.append((block, *group, value, bitmap.serialize(), len(bitmap), self.version))
                has_new_tag |= group[0] == "tag" and value not in old
        _save(rows)
        if has_new_tag:
            # Counting values across all blocks is slow, so that is done only when a block is new.
            self._find_identifiers(f"block = {block}" if stored else "true")

    def _find_identifiers(self, blocks: str) -> None:
        """Mark keys with too many values as identifiers, and delete their values' bitmaps."""
        for (key,) in sql.fetch(f"""
            SELECT key FROM (
                SELECT key, sum(size) AS tags FROM backwave_index_bitmap
                WHERE {blocks} AND dimension = 'tag' AND size > 0 GROUP BY key, value
            ) AS counted GROUP BY key
            HAVING count(*) > {MANY_VALUES}
                AND (count(*) * 2 > sum(tags) OR count(*) > {TOO_MANY_VALUES})
        """):
            self.identifiers.add(key)
            sql.execute(
                "DELETE FROM backwave_index_bitmap WHERE dimension = 'tag' AND key = %s", [key]
            )


def _load(block: int, tag_values: Collection[str] | None) -> terms.Bitmaps:
    statement = """
        SELECT dimension, key, value, job_ids FROM backwave_index_bitmap
        WHERE block = %s AND size > 0"""
    parameters: list[object] = [block]
    if tag_values is not None:
        condition, parameter = sql.among_texts("value", tag_values)
        statement += f" AND (dimension <> 'tag' OR {condition})"
        parameters.append(parameter)
    bitmaps: terms.Bitmaps = defaultdict(dict)
    for dimension, key, value, job_ids in sql.fetch(statement, parameters):
        bitmaps[dimension, key][value] = BitMap64.deserialize(job_ids)
    return bitmaps


def _save(rows: list[tuple[int, str, str, str, bytes, int, int]]) -> None:
    if db.is_postgres():
        names = _COLUMNS.split(", ")
        records = json.dumps(
            [dict(zip(names, row, strict=True)) for row in rows], default=bytes.hex
        )
        sql.execute(_UPSERT.format(rows=_POSTGRES_ROWS), [records])
        return
    with db.connection().cursor() as cursor:
        cursor.executemany(_UPSERT.format(rows="VALUES (%s, %s, %s, %s, %s, %s, %s)"), rows)


def _add_version(version: int, unbuilt_from: int | None, identifiers: Collection[str]) -> None:
    sql.execute(
        "INSERT INTO backwave_index_version (version, format, unbuilt_from, identifiers) "
        "VALUES (%s, %s, %s, %s)",
        [version, INDEX_FORMAT, unbuilt_from, json.dumps(sorted(identifiers))],
    )


def _is_in_use(key: str) -> bool:
    # Ordering forces the index. PostgreSQL may otherwise scan the table for a key that is gone.
    return Tag.objects.filter(key=key or None).order_by("value").values("value").first() is not None


def _first_job_from(id: int) -> int | None:
    if id > MAX_JOB_ID:
        return None
    first: int | None = sql.fetch("SELECT min(id) FROM backwave_job WHERE id >= %s", [id])[0][0]
    return first
