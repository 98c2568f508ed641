"""Outcomes per value of a tag key or a field: searched, sorted and paged."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import get_args

from jobs.core.field_types import MAX_JOB_ID
from jobs.core.fields import FACETS
from jobs.core.query import MAX_TAG_PREDICATES, Counts, JobQuery
from jobs.core.states import JobState
from jobs.core.tags import MAX_VALUE_LENGTH, JobTagPredicate, checked_key, checked_text
from jobs.db import reading
from jobs.monitor.selection import select
from jobs.monitor.selection.protocol import holding, ranked
from jobs.monitor.selection.querysets import checked_limit, checked_query
from jobs.monitor.values import BreakdownOrder, BreakdownPage, BreakdownRow, Dimension, TagFacet

MIN_JOBS = 20
SHOWN_UNRANKED = 3
MAX_RANKED = 1_000_000
# Up to this many values are counted by name. For more, counting every value is quicker.
FEW_VALUES = 200


def get_breakdown_page(
    dimension: Dimension,
    query: JobQuery | None = None,
    *,
    key: str | None = None,
    search: str = "",
    order: BreakdownOrder = "jobs",
    min_jobs: int = MIN_JOBS,
    limit: int = 50,
    offset: int = 0,
) -> BreakdownPage:
    """Outcomes per value of a field, per ``"label"``, per ``"key"``, or per ``"tag"`` of ``key``.

    A failure rate ranks a value only if ``min_jobs`` of its jobs succeeded or were dead-lettered.
    The other values follow, by dead letters and then by jobs.
    """
    if order not in get_args(BreakdownOrder):
        raise ValueError(f"order must be one of {', '.join(get_args(BreakdownOrder))}.")
    if search != "":
        search = checked_text(search, "search", MAX_VALUE_LENGTH, ValueError)
    values = _Values(checked_query(query), dimension, _tag_key(dimension, key), search)
    min_jobs, offset = checked_limit(min_jobs, "min_jobs"), checked_limit(offset, "offset")
    end = min(offset + checked_limit(limit), MAX_JOB_ID)
    with reading.snapshot():
        failing, few = ([], []) if order == "jobs" else _failing(values, order, min_jobs, end)
        # A list shorter than the page holds every failing value, so the largest others follow.
        largest, total = values.largest(end if len(failing) < end else 0)
        placed = set(failing)
        others = (facet.value for facet in largest if facet.value not in placed)
        shown = [*failing, *others][offset:end]
        jobs, succeeded, dead = (
            values.count(state, [*shown, *few])
            for state in (None, JobState.SUCCEEDED, JobState.DEAD_LETTERED)
        )
    # Inside a caller's transaction each read may see other data, so any count may be missing.
    rows = [
        BreakdownRow(v, jobs.get(v, 0), succeeded.get(v, 0), dead.get(v, 0)) for v in [*shown, *few]
    ]
    return BreakdownPage(rows[: len(shown)], total, rows[len(shown) :])


def count_unlistable(key: str, query: JobQuery, search: str) -> int:
    """The jobs with this identifier, if they are too many to rank its values in time. Else zero."""
    if search or len(query.predicates) == MAX_TAG_PREDICATES:
        return 0
    with reading.snapshot():
        jobs = select(query.with_predicate(JobTagPredicate.has_key(key)))
        count = jobs.count() if key in jobs.identifiers else 0
    return count if count > MAX_RANKED else 0


@dataclass(frozen=True, slots=True)
class _Values:
    """The values of one dimension that hold ``search``, among the jobs of a query."""

    query: JobQuery
    dimension: Dimension
    key: str | None
    """``""`` for labels, and ``None`` if the values are not those of tags."""
    search: str

    def largest(self, limit: int) -> tuple[list[TagFacet], int]:
        """The values with most jobs, and how many values there are."""
        if self.key is not None:
            return select(self.query).top_values(self.key, limit, self.search)
        counts = self.count(None)
        return ranked(counts, limit), len(counts)

    def count(self, state: JobState | None, among: Collection[str] | None = None) -> Counts:
        """Jobs in that state per value. It may count more values than those ``among`` these."""
        if among == [] or (state and self.query.state not in (None, state)):
            return {}
        jobs = select(replace(self.query, state=state) if state else self.query)
        if self.key is None:
            counts = jobs.by_key() if self.dimension == "key" else jobs.by_field(self.dimension)
        elif among and (len(among) <= FEW_VALUES or jobs.is_identifier(self.key)):
            counts = jobs.by_value(self.key, among)
        else:
            counts = jobs.by_value(self.key)
        return holding(counts, self.search)


def _failing(
    values: _Values, order: BreakdownOrder, min_jobs: int, limit: int
) -> tuple[list[str], list[str]]:
    """The first values that have dead letters, in order, and some that only lack the jobs."""
    dead = values.count(JobState.DEAD_LETTERED)
    by_rate = order == "failure_rate"
    succeeded = values.count(JobState.SUCCEEDED, [*dead]) if by_rate else {}
    ranks = {}
    for value, failed in dead.items():
        ended = failed + succeeded.get(value, 0)
        ranks[value] = (failed / ended if by_rate and ended >= min_jobs else 0, failed)
    few = []
    if 0 < limit < len(ranks):
        # Only those that can reach the page need their jobs counted, to break ties.
        lowest = sorted(ranks.values())[-limit]
        rates = {v: n / (n + succeeded.get(v, 0)) for v, n in dead.items() if ranks[v] < lowest}
        few = [value for value, rate in rates.items() if rate > lowest[0] > 0]
        ranks = {value: rank for value, rank in ranks.items() if rank >= lowest}
    jobs = values.count(None, [*ranks])
    first = sorted(ranks, key=lambda v: (-ranks[v][0], -ranks[v][1], -jobs.get(v, 0), v))
    return first[:limit], sorted(few, key=lambda value: (-dead[value], value))[:SHOWN_UNRANKED]


def _tag_key(dimension: Dimension, key: str | None) -> str | None:
    dimensions = ["tag", "label", "key", *FACETS]
    if dimension not in dimensions:
        raise ValueError(f"dimension must be one of {', '.join(dimensions)}.")
    if (dimension == "tag") != (key is not None):
        raise ValueError('The dimension "tag" needs a key, and no other takes one.')
    if key is not None:
        return checked_key(key)
    return "" if dimension == "label" else None
