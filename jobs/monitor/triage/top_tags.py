"""The tags that say most about each failure's jobs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from jobs.monitor.selection.protocol import FailureCounts, FailureKey, Selection
from jobs.monitor.triage.dead_letters import common_keys, is_filtered_on
from jobs.query import JobQuery
from jobs.tags import JobTag


@dataclass(frozen=True, slots=True)
class TagCount:
    tag: JobTag
    count: int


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
