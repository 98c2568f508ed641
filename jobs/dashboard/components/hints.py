"""Suggestions for an empty list: similar filters that do match jobs."""

from typing import Any

from jobs.dashboard.components.filter_bar import describe_parameter
from jobs.dashboard.links import Link
from jobs.filters.near_misses import has_empty_period, near_misses
from jobs.query import JobQuery


def hints(link: Link, query: JobQuery) -> dict[str, Any]:
    return {
        "empty_period": has_empty_period(query),
        "others": [
            (*describe_parameter(other), link.remove(given).remove(other).toggle(other))
            for given, other in near_misses(query)
        ],
    }
