"""Reading jobs and their tags from the tables into bitmaps: one per dimension and value."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import reduce
from operator import ior
from typing import Any

from django.utils.functional import cached_property
from pyroaring import BitMap64

from jobs.core.field_types import Kind
from jobs.core.fields import INDEXED
from jobs.core.states import HOLDS
from jobs.db import sql
from jobs.index.slices import slice_numbers

Group = tuple[str, str]
"""A dimension, and for the dimension ``tag`` a key. Otherwise, and for labels, ``""``."""
Values = dict[str, BitMap64]
Bitmaps = dict[Group, Values]

# A key with more values than this is an identifier if most of its tags have a value of their own.
MANY_VALUES = 4096

# Each fold rewrites whole blocks, and each process merges all of them.
BLOCK_SIZE = 2**16

# Added to Unix time, it makes the seconds of every year from 1 to 9999 positive.
TIME_SHIFT = 2**36

EMPTY = BitMap64()
"""The empty bitmap. Bitmaps are shared once a function has returned them: never change one."""

TAG_DIMENSIONS = ("tag", "key")
"""The dimensions that ``read_tags`` gives."""

# Only the phases "held" and "retrying" are stored. "due" and "later" depend on the current time, so
# a reader finds them from the due times of the other scheduled jobs.
_PHASE = f"""CASE WHEN state <> 'scheduled' THEN NULL
    WHEN waits_for IN {HOLDS} THEN 'held' WHEN retrying THEN 'retrying' END"""
_DUE_AT = f"""CASE WHEN state = 'scheduled' AND NOT retrying AND waits_for NOT IN {HOLDS}
    THEN due_at END"""

_COLUMNS = [field for field in INDEXED if field.is_column]
_SLICED = (Kind.TIME, Kind.DURATION)
# The SQL of each dimension that has a bitmap per value, and of those that have slices.
_VALUES = {f.name: f.name for f in _COLUMNS if f.kind not in _SLICED} | {"phase": _PHASE}
_DURATIONS = [f.name for f in _COLUMNS if f.kind is Kind.DURATION]
_TIMES = {f.stem: f.name for f in _COLUMNS if f.kind is Kind.TIME} | {"due": _DUE_AT}

_FETCHED = (*_VALUES, *_DURATIONS, *_TIMES)
# Each time also has a bitmap for each day, so that a range needs slices only at its ends.
_DAYS = {f"{time}_day": time for time in _TIMES}
DAY = 86400

FIELD_DIMENSIONS = (*_FETCHED, *_DAYS)
"""The dimensions that ``JobRows`` gives."""


def block_ids(first: int, count: int = 1) -> BitMap64:
    ids = BitMap64()
    ids.add_range(first * BLOCK_SIZE, (first + count) * BLOCK_SIZE)
    return ids


def union(bitmaps: Iterable[BitMap64]) -> BitMap64:
    return reduce(ior, bitmaps, BitMap64())


def read_fields(ids: BitMap64) -> Bitmaps:
    jobs = JobRows(ids)
    return {(name, ""): jobs.bitmaps(name) for name in FIELD_DIMENSIONS}


def changes(stored: Mapping[str, BitMap64], ids: BitMap64, fresh: Values) -> Values:
    """The new form of each stored bitmap that changes when ``ids`` get their ``fresh`` values."""
    changed = {
        value: bitmap - ids
        for value, bitmap in stored.items()
        if value not in fresh and ids.intersect(bitmap)
    }
    for value, new in fresh.items():
        old = stored.get(value, EMPTY)
        if (bitmap := replaced(old, ids, new)) is not old:
            changed[value] = bitmap
    return changed


def replaced(old: BitMap64, ids: BitMap64, new: BitMap64) -> BitMap64:
    """``(old - ids) | new``. If that changes nothing, the object ``old`` itself."""
    differing = (old & ids) ^ new
    return old ^ differing if differing else old


class JobRows:
    """The indexed fields of these jobs, as they are now. Most reads need bitmaps of only a few."""

    def __init__(self, wanted: BitMap64) -> None:
        self._wanted = wanted
        self._bitmaps: dict[str, Values] = {}

    @cached_property
    def _columns(self) -> dict[str, Sequence[Any]]:
        columns = zip(*_fetch_jobs(self._wanted), strict=True)
        return dict(zip(("id", *_FETCHED), columns, strict=False))

    def bitmaps(self, dimension: str) -> Values:
        if dimension not in self._bitmaps:
            column = self._columns.get(_DAYS.get(dimension, dimension), ())
            if dimension in _DAYS:
                column = [seconds and seconds // DAY for seconds in column]
            make = _by_value if dimension in _VALUES or dimension in _DAYS else slice_numbers
            self._bitmaps[dimension] = make(self._columns.get("id", ()), column)
        return self._bitmaps[dimension]


def _fetch_jobs(ids: BitMap64) -> list[Any]:
    if not ids:
        return []
    times = _TIMES | {"due": sql.readable_time(_DUE_AT)}
    seconds = (f"{sql.whole_seconds(time)} + {TIME_SHIFT}" for time in times.values())
    selected = ", ".join([*_VALUES.values(), *_DURATIONS, *seconds])
    return sql.fetch_unscoped(
        f"SELECT id, {selected} FROM backwave_job WHERE {sql.among_ids('id', ids)}", []
    )


def _by_value(ids: Sequence[int], values: Sequence[Any]) -> Values:
    lists = defaultdict(list)
    for id, value in zip(ids, values, strict=True):
        lists[value].append(id)
    return {str(value): BitMap64(found) for value, found in lists.items() if value is not None}


def read_tags(ids: BitMap64, identifiers: Collection[str]) -> Bitmaps:
    """The keys and tags of these jobs. The values of ``identifiers`` are left out."""
    if not ids:
        return {}
    left_out, parameter = sql.among_texts("coalesce(key, '')", identifiers)
    rows = sql.fetch_unscoped(
        f"""
        SELECT coalesce(key, ''), CASE WHEN {left_out} THEN '' ELSE value END,
            {sql.joined("job_id")}
        FROM backwave_tag WHERE {sql.among_ids("job_id", ids)} GROUP BY 1, 2
        """,
        [parameter],
    )
    bitmaps: Bitmaps = defaultdict(dict)
    keys: Values = defaultdict(BitMap64)
    for key, value, listed in rows:
        found = sql.parse_ids(listed)
        if key:
            keys[key] |= found
        if value:
            bitmaps["tag", key][value] = found
    return {**bitmaps, ("key", ""): dict(keys)}
