"""Each process's copy of the bitmaps, with their blocks merged.

It loads a group of them when that is first needed, and from then on fetches only changed rows.
"""

import json
import threading
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

from pyroaring import BitMap64

from jobs.db import sql
from jobs.index import segments, terms
from jobs.index.memos import Memo, Memos
from jobs.index.status import Status
from jobs.query import MAX_JOB_ID

PAGE = 1000

Blocks = dict[str, dict[range, bytes]]
"""Stored bitmaps by value and by the blocks that each covers. Later ones replace earlier ones."""


@dataclass(frozen=True, slots=True)
class Decoded:
    """One group's bitmaps by value, and how many jobs each holds."""

    bitmaps: terms.Values
    sizes: dict[str, int]
    derived: Memo = field(default_factory=Memo)
    """What follows from these bitmaps alone."""

    def patched(self, changed: terms.Values) -> "Decoded":
        """A copy with the changed bitmaps put in. Those that are now empty are dropped."""
        if not changed:
            return self
        bitmaps, sizes = self.bitmaps | changed, dict(self.sizes)
        for value, bitmap in changed.items():
            sizes[value] = len(bitmap)
            if not bitmap:
                del bitmaps[value], sizes[value]
        return Decoded(bitmaps, sizes)


class CachedGroup:
    """One group's bitmaps at one version. Changes are decoded on first use: few pages need all."""

    def __init__(self, base: Decoded | None = None, newer: Blocks | None = None) -> None:
        # One attribute, so that another thread never sees half of a change.
        self._state = base or Decoded({}, {}), newer or {}

    def with_blocks(self, blocks: Blocks) -> "CachedGroup":
        base, newer = self._state
        return CachedGroup(
            base, newer | {v: newer.get(v, {}) | found for v, found in blocks.items()}
        )

    def decoded(self) -> Decoded:
        if self._state[1]:
            with _decoding:
                self._state = _decode(*self._state), {}
        return self._state[0]


CachedGroups = dict[terms.Group, CachedGroup]


@dataclass(frozen=True, slots=True)
class CachedVersion:
    version: int
    groups: CachedGroups
    memos: Memos = field(default_factory=Memos)
    is_complete: bool = False
    """Whether every group is loaded. If not, the snapshot of this version loads the others."""

    def get(self, group: terms.Group) -> Decoded:
        if group not in self.groups and not self.is_complete:
            # No newer version is made meanwhile, since that one would lack the group again.
            with _lock:
                if group not in self.groups:
                    loaded = _load_group(group)
                    # Anyone can ask for a key that no job has.
                    if loaded.bitmaps or not group[1]:
                        self.groups[group] = CachedGroup(loaded)
        return self.groups.get(group, CachedGroup()).decoded()


class Step(NamedTuple):
    """The row of one version."""

    version: int
    identifiers: str
    job_ids: bytes | None


# Newest first. The older one serves a thread whose snapshot began just before a fold.
_versions: list[CachedVersion] = []
_lock = threading.Lock()
_decoding = threading.Lock()


def load(status: Status, *, isolated: bool) -> CachedVersion | None:
    """The bitmaps of this version, or ``None`` if a fold replaced them as they were read.

    Without isolation they are all loaded now, since a later statement may see a later version.
    """
    for cached in tuple(_versions):
        if cached.version == status.version and (isolated or cached.is_complete):
            return cached
    with _lock:
        base, steps = _ancestor(status.version)
        if base.version == status.version and (isolated or base.is_complete):
            return base
        groups = _updated(base, steps, status.merged_below)
        if not isolated:
            if not base.is_complete:
                groups |= {g: CachedGroup(_load_group(g)) for g in stored_groups() - groups.keys()}
            if _latest_version() != status.version:
                return None
        memos, is_complete = _kept_memos(base, steps), base.is_complete or not isolated
        _versions[:] = [CachedVersion(status.version, groups, memos, is_complete), base]
        return _versions[0]


def clear() -> None:
    with _lock:
        _versions.clear()


def stored_groups() -> set[terms.Group]:
    return set(
        sql.fetch("SELECT DISTINCT dimension, key FROM backwave_index_bitmap WHERE size > 0")
    )


def _latest_version() -> int | None:
    version: int | None = sql.fetch("SELECT max(version) FROM backwave_index_version")[0][0]
    return version


def _ancestor(version: int) -> tuple[CachedVersion, list[Step]]:
    """A cached version to update, and the rows from its own to that of ``version``.

    It is never one from before a rebuild, a rollback or a restore.
    """
    for cached in sorted(_versions, key=lambda cached: (-cached.version, not cached.is_complete)):
        rows = sql.fetch(
            """SELECT version, identifiers, job_ids FROM backwave_index_version
            WHERE version BETWEEN %s AND %s ORDER BY version""",
            [cached.version, version],
        )
        if rows and rows[0][0] == cached.version:
            return cached, [Step(*row) for row in rows]
    return CachedVersion(0, {}), []


def _kept_memos(base: CachedVersion, steps: list[Step]) -> Memos:
    changed = BitMap64()
    for step in steps[1:]:
        if step.job_ids is None:
            return Memos()
        changed |= BitMap64.deserialize(step.job_ids)
    return base.memos.without(changed)


def _updated(base: CachedVersion, steps: list[Step], merged_below: int) -> CachedGroups:
    if not steps:
        return {}
    groups = dict(base.groups)
    # A key's rows are deleted when it becomes an identifier, so no changed row tells of it. That
    # may have been at any step: by now the key may be an ordinary one again.
    for key in chain.from_iterable(map(json.loads, {step.identifiers for step in steps})):
        groups.pop(("tag", key), None)
    changed: defaultdict[terms.Group, Blocks] = defaultdict(lambda: defaultdict(dict))
    in_use = set()
    for block, dimension, key, value, job_ids, size in _rows_after(base.version):
        if base.is_complete or (dimension, key) in groups:
            below = merged_below if dimension in terms.TAG_DIMENSIONS else 0
            changed[dimension, key][value][segments.tag_blocks(block, below)] = job_ids
        if size:
            in_use.add((dimension, key))
    for group, blocks in changed.items():
        groups[group] = groups.get(group, CachedGroup()).with_blocks(blocks)
        # Keys that come and go must not pile up in a process that runs for months.
        if group not in in_use and not groups[group].decoded().bitmaps:
            del groups[group]
    return groups


def _decode(base: Decoded, newer: Blocks) -> Decoded:
    # One bitmap at a time, which leaves each in one piece of memory: that triples counting speed.
    changed = {}
    for value, blocks in newer.items():
        # A copy, because other threads are reading the base. copy() would turn it into runs.
        bitmap = changed[value] = base.bitmaps.get(value, terms.EMPTY) | terms.EMPTY
        for covered, job_ids in blocks.items():
            bitmap.remove_range(covered.start * terms.BLOCK_SIZE, covered.stop * terms.BLOCK_SIZE)
            bitmap |= BitMap64.deserialize(job_ids)
    return base.patched(changed)


def _load_group(group: terms.Group) -> Decoded:
    # One bitmap at a time, for the reason in _decode.
    bitmaps: terms.Values = defaultdict(BitMap64)
    position, more = ["", -1], True
    while more:
        rows = sql.fetch(
            f"""
            SELECT value, block, job_ids FROM backwave_index_bitmap
            WHERE dimension = %s AND key = %s AND (value, block) > (%s, %s) AND size > 0
            ORDER BY value, block LIMIT {PAGE}
            """,
            [*group, *position],
        )
        for value, _, job_ids in rows:
            bitmaps[value] |= BitMap64.deserialize(job_ids)
        if more := len(rows) == PAGE:
            position = rows[-1][:2]
    return Decoded(dict(bitmaps), {value: len(ids) for value, ids in bitmaps.items()})


def _rows_after(version: int) -> Iterator[Any]:
    position = [version, MAX_JOB_ID]
    while True:
        rows = sql.fetch(
            f"""
            SELECT version, id, block, dimension, key, value, job_ids, size
            FROM backwave_index_bitmap
            WHERE (version, id) > (%s, %s) ORDER BY version, id LIMIT {PAGE}
            """,
            position,
        )
        yield from (row[2:] for row in rows)
        if len(rows) < PAGE:
            return
        position = rows[-1][:2]
