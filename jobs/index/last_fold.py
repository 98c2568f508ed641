"""The bitmaps and memos of the last fold, as one snapshot uses them.

Nothing here refers to a reader. In a reference cycle, a request's bitmaps would stay in memory
until the garbage collector's next full pass, which their size does nothing to bring forward.
"""

from pyroaring import BitMap64

from jobs.db import reading
from jobs.index import cache, terms
from jobs.index.cached_groups import Decoded
from jobs.index.memos import Memo
from jobs.query import MAX_JOB_ID, Counts


class LastFold:
    """The ``logged`` jobs have changed since."""

    def __init__(
        self, version: cache.CachedVersion, logged: BitMap64, snapshot: reading.ReadSnapshot
    ) -> None:
        self.logged = logged
        self._version = version
        self._deadline = snapshot.deadline
        # Without isolation, what SQL adds to a result may be newer than the bitmaps.
        self._memos = version.memos if snapshot.isolated else None
        self._loaded: dict[terms.Group, Decoded] = {}

    def decoded(self, group: terms.Group, among: BitMap64 | None = None) -> Decoded:
        if among is not None and not among:
            return Decoded({}, {}, MAX_JOB_ID)
        first_block = among.min() // terms.BLOCK_SIZE if among else 0
        if group not in self._loaded or self._loaded[group].first_block > first_block:
            # A process's first load can take longer than the time limit, and must finish once.
            with self._deadline.paused():
                self._loaded[group] = self._version.get(group, first_block).decoded()
        return self._loaded[group]

    def sizes(self, group: terms.Group, first_block: int) -> tuple[Counts, Decoded]:
        """A new dict of the jobs per value, and the bitmaps from at least that block on."""
        with self._deadline.paused():
            stored = self._version.get(group, first_block)
            return stored.sizes(group), stored.decoded()

    def memo(self, ids: BitMap64) -> Memo:
        """The memo of exactly these jobs. Other reads share it, unless one of them is logged."""
        if self._memos is None or not ids or self.logged.intersect(ids):
            return Memo()
        return self._memos.of(ids)
