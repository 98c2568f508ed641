"""What the Monitor can ask about the jobs of one query.

``SqlSelection`` and ``BitmapSelection`` implement it, and give the same answers. Throughout, the
key ``""`` means labels, and no count in a ``Counts`` is zero.

Jobs count under each value that would still select them as a filter. So in a query with
``attempt_filters``, a job's error types and fingerprints are those of the attempts that pass.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime
from heapq import nlargest
from operator import neg
from typing import NamedTuple, Protocol

from jobs.core.query import Counts, JobQuery, Span
from jobs.core.tags import JobTag
from jobs.monitor.values import Grouping, Measure, TagFacet, TimeField

FailedAttempts = dict[str, tuple[list[int], list[int]]]
"""By fingerprint: the job id of each attempt, and of each that made a dead letter."""
Ranking = list[tuple[int, str]]
"""Pairs of a negated count and a value, which sort most common first."""
ValueTest = Callable[[str, int], bool]
"""Given a value and its count, whether to keep it."""

# A key on at most this many stored jobs can be grouped in SQL for each keystroke or refresh.
QUICK_TO_RANK = 20_000

ALL = ""
"""The only value of jobs that are grouped by nothing."""


class Place(NamedTuple):
    """A job's place by its run time or its wait. Higher places come first."""

    ms: int
    """``UNTIMED`` for a job without timings."""
    id: int


UNTIMED = -1


class Selection(Protocol):
    query: JobQuery
    identifiers: Collection[str]
    """The keys that are known, without a query, to have too many values to list."""

    def is_identifier(self, key: str) -> bool:
        """Whether the key has too many values to list."""

    def is_quick_to_rank(self, key: str) -> bool:
        """Whether ``top_values`` is cheap even if the key is an identifier."""

    def count(self) -> int: ...

    def newest(self, limit: int, before: int | None) -> list[int]:
        """The highest ids below ``before``, highest first."""

    def longest(self, measure: Measure, limit: int, before: Place | None) -> list[int]:
        """The ids at the highest places below ``before``, in any order."""

    def by_field(self, name: str) -> Counts:
        """Jobs per value of a field."""

    def by_key(self) -> Counts:
        """Jobs per tag key."""

    def by_value(self, key: str, among: Collection[str] | None = None) -> Counts:
        """Jobs per value of a key: of every value, or only of those ``among`` these."""

    def top_values(self, key: str, limit: int | None, text: str = "") -> tuple[list[TagFacet], int]:
        """The most common values of a key that hold ``text`` in any case, and how many do."""

    def first_values(self, key: str, prefix: str, limit: int) -> Counts:
        """The first values, by code point, that start with ``prefix``."""

    def time_span(self, field: TimeField) -> Span | None: ...

    def span_in_seconds(self, field: TimeField) -> Span | None:
        """``time_span``, rounded down."""

    def by_period(self, field: TimeField, edges: Sequence[datetime]) -> list[Counts]:
        """Jobs per state, between each two edges."""

    def by_period_and_duration(
        self, edges: Sequence[datetime], measure: Measure, cuts: Sequence[int]
    ) -> list[list[int]]:
        """Jobs that finished between each two edges, from each of the sorted cuts to the next."""

    def timed(self, group: Grouping | None) -> "TimedGroups":
        """For ``select_timed``. The query must select only jobs that have timings."""

    def grouped(self, name: str) -> "Groups":
        """The jobs per value of an indexed column, for counting their tags."""

    def failed_attempts(self, periods: Sequence[Span]) -> list[FailedAttempts]:
        """Those that pass the query's ``attempt_filters``, which it must have, in each period."""


class Groups(Protocol):
    """A selection for each group would repeat most of the work."""

    sizes: Counts
    """Jobs per group. The methods take only these groups."""

    def tagged(self, group: str, tag: JobTag) -> int:
        """How many of the group's jobs have the tag."""

    def top_values(
        self, group: str, key: str, limit: int, min_count: int, keep: ValueTest
    ) -> Ranking:
        """The group's most common values of a key, of those on ``min_count`` jobs or more."""


class TimedGroups(Protocol):
    sizes: Counts
    """Jobs per value. The methods take only these values."""

    def worker_ms(self, values: Collection[str]) -> Counts:
        """Per value. Unlike a count, it may be zero."""

    def most_worker_ms(self, limit: int) -> Counts:
        """The same, for values that include the first ``limit`` by worker time and code point."""

    def largest_at_rank(self, measure: Measure, ranks: Counts, limit: int) -> Counts:
        """The duration at each value's rank, for values that include the ``limit`` largest."""

    def at_ranks(
        self, measure: Measure, ranks: Mapping[str, Sequence[int]]
    ) -> dict[str, list[int]]:
        """Per value, the durations at these ranks, from 1 for the shortest to its size."""


def holding(counts: Counts, text: str) -> Counts:
    """The counts of the values that hold ``text`` in any letter case."""
    folded = text.casefold()
    return {v: count for v, count in counts.items() if folded in v.casefold()} if text else counts


def ranked(counts: Counts, limit: int | None = None) -> list[TagFacet]:
    """Most common first, ties by code point."""
    if limit and limit < len(counts):
        least = nlargest(limit, counts.values())[-1]
        counts = {value: count for value, count in counts.items() if count >= least}
    order = sorted(zip(map(neg, counts.values()), counts, strict=True))[:limit]
    return [TagFacet(value, -count) for count, value in order]
