"""Hints about a filter that matches no job, or that excludes a tag which no job has."""

from dataclasses import replace
from functools import reduce
from typing import Any

from jobs import monitor
from jobs.core.query import JobQuery
from jobs.dashboard.components.filter_bar import Chip, describe_parameter
from jobs.dashboard.links import Link
from jobs.filters.filterset import NOT, TAG_PREFIX, Pair, is_tag_parameter
from jobs.filters.near_misses import has_empty_period, near_misses, unmatched_exclusions


def hints(link: Link, query: JobQuery) -> dict[str, Any]:
    exclusions = [pair for pair in link.pairs if pair[0].startswith(NOT)]
    similar = list(near_misses(query))
    return {
        "excluded_jobs": exclusions and monitor.count_jobs(replace(query, excluded_tags=())),
        "without_exclusions": reduce(Link.remove, exclusions, link),
        "replacing": _replacing(link),
        "empty_period": has_empty_period(query),
        "others": [_instead(link, given, other) for given, other in similar],
        "has_half_tag": any(None in (each.key, each.value) for each in query.tag_predicates),
        "has_field_as_tag": any(
            is_tag_parameter(given[0]) and not is_tag_parameter(other[0])
            for given, other in similar[:1]
        ),
    }


def exclusion_hints(link: Link, query: JobQuery) -> list[tuple[Chip, list[Chip]]]:
    """Each exclusion that leaves nothing out, with the exclusions that may have been meant."""
    return [
        (
            Chip(*describe_parameter(given), link.remove(given)),
            [_instead(link, given, other) for other in others],
        )
        for given, others in unmatched_exclusions(query)
    ]


def _replacing(link: Link) -> list[Chip]:
    """For a key that is asked to have several values: the filter with only the newest of them."""
    for pair in reversed(link.pairs):
        earlier = [each for each in link.pairs if each[0] == pair[0] and each != pair]
        if earlier and pair[0].startswith(TAG_PREFIX):
            return [Chip(*describe_parameter(pair), reduce(Link.remove, earlier, link))]
    return []


def _instead(link: Link, given: Pair, other: Pair) -> Chip:
    return Chip(*describe_parameter(other), link.remove(given).including(other))
