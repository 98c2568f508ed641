"""Query strings as links and saved views and alerts hold them."""

from collections.abc import Collection, Iterable
from datetime import datetime
from urllib.parse import quote

from django.core.exceptions import TooManyFieldsSent
from django.http import QueryDict

from jobs.core.query import JobQuery
from jobs.filters.filterset import JobFilterSet, Pair, tag_parameters
from jobs.filters.text import trimmed
from jobs.filters.times import format_time

MAX_LENGTH = 40_000

PAGE_OPTIONS = {
    "jobs": ("first",),
    "dead-letters": ("period", "show"),
    "failure": ("period", "fingerprint", "split"),
    "overview": ("period", "by", "sort"),
    "breakdown": ("by", "search", "sort", "min_jobs"),
    "timings": ("period", "measure", "by", "sort"),
    "batches": (),
    "comparison": ("period", "old", "new", "by"),
}
"""The pages that take a filter, with their parameters that are not filters."""


def encode_pair(pair: Pair) -> str:
    return f"{quote(pair[0], safe='')}={quote(pair[1], safe=':')}"


def encode(pairs: Iterable[Pair]) -> str:
    return "&".join(map(encode_pair, pairs))


def query_string(query: JobQuery) -> str:
    fields = [
        (each.name, format_time(value) if isinstance(value, datetime) else str(value))
        for each, value in query.filters.items()
    ]
    return encode([*fields, *tag_parameters(query)])


def parse_saved(text: str, also: Collection[str] = ()) -> JobFilterSet:
    """Raises ``ValueError``, with the reasons, unless the filter is valid."""
    if not isinstance(text, str):
        raise TypeError(f"A filter is a query string, not {type(text).__name__}.")
    if len(text) > MAX_LENGTH:
        raise ValueError(f"The filter has over {MAX_LENGTH:,} characters.")
    if (text := trimmed(text).removeprefix("?")).startswith(("/", "http://", "https://")):
        raise ValueError("The filter is only the part of an address after its question mark.")
    try:
        filters = JobFilterSet(QueryDict(text.encode()), also=also)
    except (TooManyFieldsSent, UnicodeError):
        raise ValueError("The filter has too many parameters, or a lone surrogate.") from None
    if "search_id" in filters.data:
        raise ValueError("A search lasts only a day, so it cannot be saved. Leave out search_id.")
    if filters.problems:
        raise ValueError(f"The filter cannot be read. {' '.join(map(str, filters.problems))}")
    return filters


def pairs_of(filters: JobFilterSet, without: Collection[str] = ()) -> list[Pair]:
    """The parameters as they were written, so that ``-1h`` stays relative. Paging is left out."""
    kept = (each for each in filters.data.lists() if each[0] not in (*without, "before", "page"))
    return [(name, value) for name, values in kept for value in dict.fromkeys(values)]
