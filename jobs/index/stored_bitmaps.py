"""The rows of the bitmap table, as a fold reads and writes them."""

import json
from collections import defaultdict
from collections.abc import Collection
from typing import Any

from pyroaring import BitMap64

from jobs import db
from jobs.db import sql
from jobs.index import terms

MAX_RUN_BYTES = 512

Row = tuple[int, str, str, str, BitMap64]
"""A block, a dimension, a key, a value, and the jobs that have it."""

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
        rows += sql.fetch(f"SELECT dimension, key, value, job_ids FROM {table}", [parameter])
    return _bitmaps(rows)


def take_tags(block: int) -> list[Any]:
    """Delete the block's rows of tags, and give each one's dimension, key, value and bytes."""
    rows = f"FROM backwave_index_bitmap WHERE block = {block} AND dimension IN ('tag', 'key')"
    taken = sql.fetch(f"SELECT dimension, key, value, job_ids {rows}")
    sql.execute(f"DELETE {rows}")
    return taken


def _rows_of(block: int, dimensions: Collection[str]) -> list[Any]:
    every = f"""SELECT dimension, key, value, job_ids FROM backwave_index_bitmap
        WHERE block = {block} AND size > 0"""
    # Not IN, for which PostgreSQL may read the whole block.
    return sql.fetch(" UNION ALL ".join(f"{every} AND dimension = '{name}'" for name in dimensions))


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
    if not db.is_postgres():
        condition, parameter = sql.among_texts("key", keys)
        return f"({rows} AND {condition}) AS stored", parameter
    # OFFSET keeps this one index lookup a key, whatever the table's statistics say.
    table = f"""{sql.text_table()} AS given(name),
        LATERAL ({rows} AND key = given.name OFFSET 0) AS stored"""
    return table, json.dumps([*keys])


def _look_up(block: int, wanted: Collection[tuple[str, str, str]]) -> list[Any]:
    # A subquery, unlike a join, is one index lookup a row whatever the table's statistics say.
    return sql.fetch(
        f"""
        SELECT dimension, key, value, (
            SELECT job_ids FROM backwave_index_bitmap WHERE block = {block} AND size > 0
                AND dimension = given.dimension AND key = given.key AND value = given.value)
        FROM {sql.text_rows("dimension", "key", "value")} AS given
        """,
        [json.dumps([*wanted])],
    )


def save(changed: list[Row], version: int) -> None:
    rows: list[Any] = [(*term, _serialized(ids), len(ids), version) for *term, ids in changed]
    if db.is_postgres():
        names = _COLUMNS.split(", ")
        records = json.dumps(
            [dict(zip(names, row, strict=True)) for row in rows], default=bytes.hex
        )
        sql.execute(_UPSERT.format(rows=_POSTGRES_ROWS), [records])
        return
    with db.connection().cursor() as cursor:
        cursor.executemany(_UPSERT.format(rows="VALUES (%s, %s, %s, %s, %s, %s, %s)"), rows)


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
