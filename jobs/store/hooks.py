"""Where a feature adds its part to the store's writes. It registers as Django starts."""

from collections.abc import Callable, Sequence

from jobs.store.prepared import PreparedJob

before_insert: list[Callable[[Sequence[PreparedJob]], Sequence[PreparedJob]]] = []
"""Each is given the new jobs, and returns them as they are to be stored."""
