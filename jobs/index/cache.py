"""Each process's copy of the bitmaps, from version to version.

It loads a group of them when that is first needed, and from then on fetches only changed rows.
"""

import json
import threading
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from jobs.core.field_types import MAX_JOB_ID
from jobs.db import reading, sql
from jobs.index import cached_groups, segments, terms
from jobs.index.cached_groups import Blocks, CachedGroup, load_group
from jobs.index.status import Status

CachedGroups = dict[terms.Group, CachedGroup]


@dataclass(frozen=True, slots=True)
class CachedVersion:
    version: int
    merged_below: int
    groups: CachedGroups
    is_complete: bool = False
    """Whether every group is loaded. If not, the snapshot of this version loads the others."""

    def get(self, group: terms.Group, first_block: int) -> CachedGroup:
        """With at least the jobs from that block on."""
        if self._lacks(group, first_block):
            # No newer version is made meanwhile, since that one would lack the group again.
            with _lock:
                if self._lacks(group, first_block):
                    self._load(group, first_block)
        return self.groups.get(group) or CachedGroup()

    def _lacks(self, group: terms.Group, first_block: int) -> bool:
        cached = self.groups.get(group)
        return cached.first_block > first_block if cached else not self.is_complete

    def _load(self, group: terms.Group, first_block: int) -> None:
        if cached := self.groups.get(group):
            # At least twice as much each time, so that going back day by day costs few loads.
            first_block = max(min(first_block, cached.first_block - cached.count_blocks()), 0)
        first_block = _blocks_of_row(group, first_block, self.merged_below).start
        loaded = load_group(group, first_block, cached.decoded() if cached else None)
        # Anyone can ask for a key that no job has.
        if loaded.decoded().bitmaps or not group[1]:
            self.groups[group] = loaded
        elif loaded.first_block:
            self._load(group, 0)
        else:
            self.groups.pop(group, None)


@dataclass(slots=True)
class ProcessCache:
    """A version that it replaces stays only with the snapshots that are open at that time.

    They may have begun before the fold. At ten million jobs, a version takes over 100 MB.
    """

    latest: CachedVersion | None = None


_cache = ProcessCache()
_lock = threading.Lock()
_REPLACED = "the replaced version of the index"


def load(status: Status, snapshot: reading.ReadSnapshot) -> CachedVersion | None:
    """The bitmaps of this version, or ``None`` if a fold replaced them as they were read.

    Without isolation they are all loaded now, since a later statement may see a later version.
    """
    isolated = snapshot.isolated
    for cached in _candidates(snapshot):
        if cached.version == status.version and (isolated or cached.is_complete):
            return cached
    with _lock:
        base, identifiers = _ancestor(_candidates(snapshot), status.version)
        if base.version == status.version and (isolated or base.is_complete):
            return base
        groups = _updated(base, identifiers, status.merged_below)
        if not isolated:
            if not base.is_complete:
                groups = {g: cached for g, cached in groups.items() if not cached.first_block}
                groups |= {g: load_group(g) for g in stored_groups() - groups.keys()}
            if _latest_version() != status.version:
                return None
        is_complete = base.is_complete or not isolated
        loaded = CachedVersion(status.version, status.merged_below, groups, is_complete)
        # A snapshot that is behind the latest version must not set the process back.
        if base is not snapshot.cached.get(_REPLACED):
            if _cache.latest:
                reading.keep_for_other_snapshots(_REPLACED, _cache.latest)
            _cache.latest = loaded
        return loaded


def clear() -> None:
    with _lock:
        _cache.latest = None


def stored_groups() -> set[terms.Group]:
    return set(
        sql.fetch_unscoped(
            "SELECT DISTINCT dimension, key FROM backwave_index_bitmap WHERE size > 0"
        )
    )


def _latest_version() -> int | None:
    version: int | None = sql.fetch_unscoped("SELECT max(version) FROM backwave_index_version")[0][
        0
    ]
    return version


def _candidates(snapshot: reading.ReadSnapshot) -> list[CachedVersion]:
    return [each for each in (_cache.latest, snapshot.cached.get(_REPLACED)) if each]


def _ancestor(candidates: list[CachedVersion], version: int) -> tuple[CachedVersion, set[str]]:
    """A cached version to update, and the keys that were identifiers from then to ``version``.

    It is never one from before a rebuild, a rollback or a restore.
    """
    for cached in candidates:
        rows = sql.fetch_unscoped(
            """SELECT version, identifiers FROM backwave_index_version
            WHERE version BETWEEN %s AND %s ORDER BY version""",
            [cached.version, version],
        )
        if rows and rows[0][0] == cached.version:
            return cached, {key for keys in {keys for _, keys in rows} for key in json.loads(keys)}
    return CachedVersion(0, 0, {}), set()


def _updated(base: CachedVersion, identifiers: set[str], merged_below: int) -> CachedGroups:
    if not base.version:
        return {}
    groups = dict(base.groups)
    # A key's rows are deleted when it becomes an identifier, so no changed row tells of it. That
    # may have been at any fold: by now the key may be an ordinary one again.
    for key in identifiers:
        groups.pop(("tag", key), None)
    changed: defaultdict[terms.Group, Blocks] = defaultdict(lambda: defaultdict(dict))
    in_use = set()
    for block, dimension, key, value, job_ids, size in _rows_after(base.version):
        if base.is_complete or (dimension, key) in groups:
            blocks = _blocks_of_row((dimension, key), block, merged_below)
            changed[dimension, key][value][blocks] = job_ids
        if size:
            in_use.add((dimension, key))
    for group, rows in changed.items():
        updated = groups.pop(group, CachedGroup()).with_blocks(rows)
        # Keys that come and go must not pile up in a process that runs for months.
        if updated and (group in in_use or updated.decoded().bitmaps):
            groups[group] = updated
    return groups


def _blocks_of_row(group: terms.Group, block: int, merged_below: int) -> range:
    return segments.tag_blocks(block, merged_below if group[0] in terms.TAG_DIMENSIONS else 0)


def _rows_after(version: int) -> Iterator[Any]:
    position = [version, MAX_JOB_ID]
    while True:
        rows = sql.fetch_unscoped(
            f"""
            SELECT version, id, block, dimension, key, value, job_ids, size
            FROM backwave_index_bitmap
            WHERE (version, id) > (%s, %s) ORDER BY version, id LIMIT {cached_groups.PAGE}
            """,
            position,
        )
        yield from (row[2:] for row in rows)
        if len(rows) < cached_groups.PAGE:
            return
        position = rows[-1][:2]
