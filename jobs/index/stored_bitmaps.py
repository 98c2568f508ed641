"""The rows of the bitmap table, as a fold reads and writes them."""

import json
from collections import defaultdict
from collections.abc import Collection
from itertools import chain
from typing import Any

from pyroaring import BitMap64

from jobs.db import sql
from jobs.index import terms

MAX_RUN_BYTES = 512
ROWS_PER_INSERT = 500

Row = tuple[int, str, str, str, BitMap64]
"""A block, a dimension, a key, a value, and the jobs that have it."""


def read_fields(block: int) -> terms.Bitmaps:
    return _bitmaps(_rows_of(block, terms.FIELD_DIMENSIONS))


def read_tags(block: int, fresh: terms.Bitmaps, lost_keys: Collection[str] | None) -> terms.Bitmaps:
    """The block's bitmaps of tags that can change, however many other keys and values it holds.

    They are those of the keys and tags in ``fresh``, and of the ``lost_keys`` and their values.
    If those keys are not known, they are all of them.
    """
    if lost_keys is None:
        return _bitmaps(_rows_of(block, terms.TAG_DIMENSIONS))
    wanted = {(*group, value) for group, values in fresh.items() for value in values}
    rows = _look_up(block, wanted | {("key", "", key) for key in lost_keys})
    if lost_keys:
        table, parameter = values_of(block, lost_keys)
        rows += sql.fetch_unscoped(
            f"SELECT dimension, key, value, job_ids FROM {table}", [parameter]
        )
    return _bitmaps(rows)


def take_tags(block: int) -> list[Any]:
    """Delete the block's rows of tags, and give each one's dimension, key, value and bytes."""
    rows = f"FROM backwave_index_bitmap WHERE block = {block} AND dimension IN ('tag', 'key')"
    taken = sql.fetch_unscoped(f"SELECT dimension, key, value, job_ids {rows}")
    sql.execute(f"DELETE {rows}")
    return taken


def _rows_of(block: int, dimensions: Collection[str]) -> list[Any]:
    every = f"""SELECT dimension, key, value, job_ids FROM backwave_index_bitmap
        WHERE block = {block} AND size > 0"""
    # Not IN, for which PostgreSQL may read the whole block.
    return sql.fetch_unscoped(
        " UNION ALL ".join(f"{every} AND dimension = '{name}'" for name in dimensions)
    )


def _bitmaps(rows: list[Any]) -> terms.Bitmaps:
    bitmaps: terms.Bitmaps = defaultdict(dict)
    for dimension, key, value, job_ids in rows:
        if job_ids is not None:
            bitmaps[dimension, key][value] = BitMap64.deserialize(job_ids)
    return bitmaps


def values_of(block: int, keys: Collection[str]) -> tuple[str, str]:
    """A table of the block's rows for the values of these keys, and its one parameter."""
    rows = f"""SELECT * FROM backwave_index_bitmap
        WHERE block = {block} AND dimension = 'tag' AND size > 0"""
    return sql.rows_for_each_text(rows, "key"), json.dumps([*keys])


def _look_up(block: int, wanted: Collection[tuple[str, str, str]]) -> list[Any]:
    # A subquery, unlike a join, is one index lookup a row whatever the table's statistics say.
    return sql.fetch_unscoped(
        f"""
        SELECT dimension, key, value, (
            SELECT job_ids FROM backwave_index_bitmap WHERE block = {block} AND size > 0
                AND dimension = given.dimension AND key = given.key AND value = given.value)
        FROM {sql.text_rows("dimension", "key", "value")} AS given
        """,
        [json.dumps([*wanted])],
    )


def save(changed: list[Row], version: int) -> None:
    rows = [(*term, _serialized(ids), len(ids), version) for *term, ids in changed]
    for start in range(0, len(rows), ROWS_PER_INSERT):
        some = rows[start : start + ROWS_PER_INSERT]
        sql.execute(
            f"""INSERT INTO backwave_index_bitmap
                (block, dimension, key, value, job_ids, size, version)
            VALUES {", ".join(["(%s, %s, %s, %s, %s, %s, %s)"] * len(some))}
            ON CONFLICT (block, dimension, key, value) DO UPDATE
            SET job_ids = excluded.job_ids, size = excluded.size, version = excluded.version""",
            [*chain.from_iterable(some)],
        )


def _serialized(bitmap: BitMap64) -> bytes:
    """As runs only if they are few: thousands of them intersect ten times as slowly."""
    bitmap.run_optimize()
    stored = bitmap.serialize()
    if len(stored) > MAX_RUN_BYTES:
        counted = bitmap.get_statistics()
        if counted["n_bytes_run_containers"] > MAX_RUN_BYTES * counted["n_run_containers"]:
            return BitMap64(bitmap.to_array(), optimize=False).serialize()
    return stored


def delete_values(key: str) -> None:
    sql.execute("DELETE FROM backwave_index_bitmap WHERE dimension = 'tag' AND key = %s", [key])
