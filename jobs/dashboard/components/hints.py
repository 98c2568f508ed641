"""Hints about a filter that matches no job, or that excludes a tag which no job has."""

from dataclasses import replace
from functools import reduce
from typing import Any

from jobs import monitor
from jobs.core.query import JobQuery
from jobs.dashboard.components.filter_bar import Chip, describe_parameter
from jobs.dashboard.links import Link
from jobs.filters.filterset import NOT, Pair, is_tag_parameter
from jobs.filters.near_misses import has_empty_period, near_misses, unmatched_exclusions


def hints(link: Link, query: JobQuery) -> dict[str, Any]:
    exclusions = [pair for pair in link.pairs if pair[0].startswith(NOT)]
    similar = list(near_misses(query))
    return {
        "excluded_jobs": exclusions and monitor.count_jobs(replace(query, excluded_tags=())),
        "without_exclusions": reduce(Link.remove, exclusions, link),
        "empty_period": has_empty_period(query),
        "others": [_instead(link, given, other) for given, other in similar],
        "has_field_as_tag": any(
            is_tag_parameter(given[0]) and not is_tag_parameter(other[0])
            for given, other in similar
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


def _instead(link: Link, given: Pair, other: Pair) -> Chip:
    return Chip(*describe_parameter(other), link.remove(given).including(other))
