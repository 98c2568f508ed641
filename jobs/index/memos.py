"""What has been counted for a set of jobs, kept for as long as none of those jobs changes.

Finished jobs seldom change, so their counts outlive any number of folds.
"""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from pyroaring import BitMap64

# Past either, the sets that were used longest ago are dropped.
MAX_SETS = 100
MAX_IDS = 20_000_000

T = TypeVar("T")


class Memo:
    """Results that follow from the indexed fields and tags of one set of jobs.

    A name holds one result: that for the latest arguments ``given``. Never change a result.
    """

    def __init__(self) -> None:
        self._results: dict[Hashable, tuple[object, Any]] = {}

    def get(self, name: Hashable, compute: Callable[[], T], given: object = None) -> T:
        result: T | None = self.peek(name, given)
        return self.put(name, compute(), given) if result is None else result

    def peek(self, name: Hashable, given: object = None) -> Any:
        """The result, or ``None`` if there is none for what is ``given``."""
        stored_for, result = self._results.get(name, (None, None))
        return result if stored_for == given else None

    def put(self, name: Hashable, result: T, given: object = None) -> T:
        self._results[name] = given, result
        return result


class Memos:
    """The memos that hold at one version of the bitmaps."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # By the size and the ends of each set, in the order of their last use.
        self._sets: dict[tuple[int, int, int], tuple[BitMap64, Memo]] = {}

    def of(self, ids: BitMap64) -> Memo:
        outline = len(ids), ids.min(), ids.max()
        with self._lock:
            found = self._sets.pop(outline, None)
            if found and found[0] == ids:
                self._sets[outline] = found
                return found[1]
            self._sets[outline] = ids, (memo := Memo())
            while len(self._sets) > MAX_SETS or sum(size for size, _, _ in self._sets) > MAX_IDS:
                del self._sets[next(iter(self._sets))]
            return memo

    def without(self, changed: BitMap64) -> "Memos":
        """Those that still hold after these jobs have changed."""
        kept = Memos()
        with self._lock:
            kept._sets = {k: v for k, v in self._sets.items() if not changed.intersect(v[0])}
        return kept
