"""Dead letters, grouped by job type and exception class."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from jobs.db import reading
from jobs.monitor.selection import select
from jobs.monitor.selection.protocol import FailureCounts, FailureKey, Selection
from jobs.monitor.selection.querysets import checked_edges, checked_limit
from jobs.monitor.triage.dead_letters import common_keys, dead_letters_of, is_filtered_on
from jobs.query import JobQuery
from jobs.tags import JobTag


@dataclass(frozen=True, slots=True)
class TagCount:
    tag: JobTag
    count: int


@dataclass(frozen=True, slots=True)
class FailureGroup:
    """The dead letters of one job type that ended with one exception class."""

    wire_name: str
    error_type: str
    count: int
    first_at: datetime
    last_at: datetime
    trend: list[int]
    """How many were dead-lettered in each period between two edges."""
    top_tags: list[TagCount]


@dataclass(frozen=True, slots=True)
class FailureGroups:
    total: int
    """How many dead letters match, in these groups and in those left out."""
    groups: list[FailureGroup]
    more: int
    """How many groups are left out."""


def get_failure_groups(
    query: JobQuery | None = None,
    *,
    edges: Sequence[datetime] = (),
    limit: int = 20,
    top_tags: int = 3,
    newest: bool = False,
    offset: int = 0,
) -> FailureGroups:
    """The largest groups of the query's dead letters, or with ``newest`` those that grew last."""
    limit, top_tags = checked_limit(limit), checked_limit(top_tags, "top_tags")
    offset = checked_limit(offset, "offset")
    checked_edges(edges)
    if (narrowed := dead_letters_of(query)) is None:
        return FailureGroups(0, [], 0)

    with reading.snapshot():
        jobs = select(narrowed)
        dead = jobs.by_failure(("wire_name", "error_type"))
        sizes = dead.sizes()
        order = sorted(sizes, key=lambda group: (-sizes[group], group))
        spans = dead.spans(order if newest else order[offset : offset + limit])
        order = sorted(spans, key=lambda g: spans[g][1], reverse=True) if newest else list(spans)
        shown = order[offset : offset + limit] if newest else order
        groups = [
            FailureGroup(group[0], group[1], sizes[group], *spans[group], trend, tags)
            for group, trend, tags in zip(
                shown,
                dead.trends(shown, edges),
                top_tags_of(jobs, dead, shown, top_tags),
                strict=True,
            )
        ]
        return FailureGroups(jobs.count(), groups, len(sizes) - len(groups))


def top_tags_of(
    jobs: Selection, dead: FailureCounts, groups: Sequence[FailureKey], limit: int
) -> list[list[TagCount]]:
    keys, sizes = common_keys(jobs) if groups and limit else [], dead.sizes()
    given = (set(keys), jobs.query.tag_predicates)

    def tags_of(group: FailureKey) -> list[TagCount]:
        find = partial(_top_tags, dead, jobs.query, keys, group, sizes[group], limit)
        return list(dead.memo(group).get(("top tags", limit), find, given))

    return list(map(tags_of, groups))


def _top_tags(
    dead: FailureCounts, query: JobQuery, keys: list[str], group: FailureKey, size: int, limit: int
) -> list[TagCount]:
    """The most common tags, taking every key's first value before any key's second.

    Otherwise a key with few values, such as a region, would always crowd out the tenants.
    """

    def is_informative(key: str, value: str, count: int) -> bool:
        # A label that the whole group has nearly always comes from the job type.
        return bool(key or count < size) and not is_filtered_on(query, key, value)

    def top_of_each_key(depth: int) -> list[tuple[int, bool, int, str, str]]:
        return sorted(
            (place, not key, minus_count, key, value)
            for key in keys
            for place, (minus_count, value) in enumerate(
                dead.top_values(group, key, depth, min(size, 2), partial(is_informative, key))
            )
        )

    found = top_of_each_key(1)
    if 0 < len(found) < limit:
        found = top_of_each_key(limit - len(found) + 1)
    chosen = sorted(entry[2:] for entry in found[:limit])
    return [TagCount(JobTag(key or None, value), -minus) for minus, key, value in chosen]
