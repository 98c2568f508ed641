"""The index as of one snapshot: the cached bitmaps, with the logged jobs read from the tables."""

from django.utils.functional import cached_property
from pyroaring import BitMap64

from jobs.conf import config
from jobs.core.query import Counts
from jobs.db import reading, sql
from jobs.index import cache, terms
from jobs.index.cached_groups import Decoded
from jobs.index.intersections import count_each
from jobs.index.status import Status, read_status
from jobs.models import Tag


class IndexReader:
    """Throughout, ``stored`` is from the last fold, and ``fresh`` from the logged jobs' rows.

    A result for ``among`` is exact for those jobs, and may lack older ones, which saves loading.
    """

    def __init__(
        self, version: cache.CachedVersion, status: Status, snapshot: reading.ReadSnapshot
    ):
        self.identifiers = status.identifiers
        self._logged = sql.parse_ids(status.log)
        self._version, self._deadline = version, snapshot.deadline
        self._logged_jobs = terms.JobRows(self._logged)
        self._tags_removed = status.tags_removed
        self._groups: dict[terms.Group, Decoded] = {}

    def values(self, dimension: str, key: str = "", among: BitMap64 | None = None) -> terms.Values:
        return self.sized_values(dimension, key, among).bitmaps

    def sized_values(self, dimension: str, key: str, among: BitMap64 | None) -> Decoded:
        if among is not None and not among:
            return Decoded({}, {})
        group, first_block = (dimension, key), among.min() // terms.BLOCK_SIZE if among else 0
        if group not in self._groups or self._groups[group].first_block > first_block:
            stored = self._stored(group, first_block)
            changed = terms.changes(self._touched(group, stored), self._logged, self._fresh(group))
            self._groups[group] = stored.patched(changed)
        return self._groups[group]

    def sizes(self, dimension: str, key: str = "") -> Counts:
        """Jobs per value. Unlike ``values``, this copies no bitmap and needs few."""
        group = (dimension, key)
        if group in self._groups and not self._groups[group].first_block:
            return self._groups[group].sizes
        with self._deadline.paused():
            cached = self._version.get(group, self._first_active_block)
            sizes, stored = cached.sizes(group), cached.decoded()
        for value, logged in count_each(self._logged, self._touched(group, stored)).items():
            sizes[value] -= logged
            if not sizes[value]:
                del sizes[value]
        fresh = self._fresh(group)
        return sizes | {value: sizes.get(value, 0) + len(ids) for value, ids in fresh.items()}

    def having(
        self, dimension: str, value: str, key: str = "", among: BitMap64 | None = None
    ) -> BitMap64:
        if dimension == "tag" and key in self.identifiers:
            tags = Tag.objects.filter(key=key or None, value=value)
            return BitMap64([*tags.values_list("job_id", flat=True)])
        return self.values(dimension, key, among).get(value, terms.EMPTY)

    @property
    def groups(self) -> set[terms.Group]:
        fields = ((name, "") for name in terms.FIELD_DIMENSIONS)
        return {*cache.stored_groups(), *fields, *self._logged_tags}

    @cached_property
    def all_jobs(self) -> BitMap64:
        ids = terms.union(self.values("state").values())
        ids.run_optimize()
        return ids

    @cached_property
    def _logged_tags(self) -> terms.Bitmaps:
        return terms.read_tags(self._logged, self.identifiers)

    def _stored(self, group: terms.Group, first_block: int) -> Decoded:
        # A process's first load can take longer than the time limit, and must finish once.
        with self._deadline.paused():
            return self._version.get(group, first_block).decoded()

    def _fresh(self, group: terms.Group) -> terms.Values:
        if group[0] in terms.TAG_DIMENSIONS:
            return self._logged_tags.get(group, {})
        return self._logged_jobs.bitmaps(group[0])

    def _touched(self, group: terms.Group, stored: Decoded) -> terms.Values:
        """The stored bitmaps that may hold a logged job."""
        if group[0] in terms.TAG_DIMENSIONS and not self._tags_removed:
            return {v: stored.bitmaps[v] for v in self._fresh(group) if v in stored.bitmaps}
        return stored.bitmaps

    @cached_property
    def _first_active_block(self) -> int:
        """That of the oldest logged job, or else of the newest job."""
        states = self._stored(("state", ""), 0).bitmaps.values()
        newest = max((ids.max() for ids in states), default=0)
        return min(self._logged.min() if self._logged else newest, newest) // terms.BLOCK_SIZE


def current_reader() -> IndexReader | None:
    """The reader of the open snapshot, or ``None`` if the index cannot answer exactly."""
    return reading.once_per_snapshot(_open)


def _open(snapshot: reading.ReadSnapshot) -> IndexReader | None:
    status = read_status() if config().facet_index else None
    if not (status and status.is_usable):
        return None
    with snapshot.deadline.paused():
        version = cache.load(status, snapshot)
    return None if version is None else IndexReader(version, status, snapshot)
