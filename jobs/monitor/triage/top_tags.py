"""The tags that say most about each failure's jobs."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

from jobs.core.query import JobQuery
from jobs.core.tags import JobTag
from jobs.db import reading
from jobs.monitor.selection import select
from jobs.monitor.selection.protocol import Groups
from jobs.monitor.triage.dead_letters import common_keys, is_filtered_on


@dataclass(frozen=True, slots=True)
class TagCount:
    tag: JobTag
    count: int


def get_top_tags(
    query: JobQuery, fingerprints: Collection[str], limit: int
) -> dict[str, list[TagCount]]:
    """The most telling tags of the query's jobs, for each of these fingerprints that they have."""
    with reading.snapshot():
        jobs = select(query)
        failures, keys = jobs.grouped("fingerprint"), common_keys(jobs) if limit else []
        found = (each for each in fingerprints if each in failures.sizes)
        return {each: _top_tags(failures, each, query, keys, limit) for each in found}


def _top_tags(
    failures: Groups, fingerprint: str, query: JobQuery, keys: list[str], limit: int
) -> list[TagCount]:
    """The most common tags, taking every key's first value before any key's second.

    Otherwise a key with few values, such as a region, would always crowd out the tenants.
    """
    size = failures.sizes[fingerprint]

    def is_informative(key: str, value: str, count: int) -> bool:
        # A label that the whole group has nearly always comes from the job type.
        return bool(key or count < size) and not is_filtered_on(query, key, value)

    def top_of_each_key(depth: int) -> list[tuple[int, bool, int, str, str]]:
        return sorted(
            (place, not key, minus_count, key, value)
            for key in keys
            for place, (minus_count, value) in enumerate(
                failures.top_values(
                    fingerprint, key, depth, min(size, 2), partial(is_informative, key)
                )
            )
        )

    found = top_of_each_key(1)
    if 0 < len(found) < limit:
        found = top_of_each_key(limit - len(found) + 1)
    chosen = sorted(entry[2:] for entry in found[:limit])
    return [TagCount(JobTag(key or None, value), -minus) for minus, key, value in chosen]
