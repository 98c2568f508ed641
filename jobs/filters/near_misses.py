"""Suggestions for a filter that matches no job: similar values that do. Matching stays exact."""

from collections.abc import Iterator
from itertools import islice

from jobs import monitor
from jobs.encoding import class_name
from jobs.fields import FACETS, Kind
from jobs.filters.filterset import Pair, parameter
from jobs.filters.text import trimmed
from jobs.query import JobQuery
from jobs.tags import JobTagPredicate

SHOWN = 5
TRIED_KEYS = 10

_TEXT_FACETS = [name for name, field in FACETS.items() if field.kind is Kind.TEXT]


def near_misses(query: JobQuery) -> Iterator[tuple[Pair, Pair]]:
    """Pairs of a parameter of the filter and a similar one that some job matches."""
    for field in _TEXT_FACETS:
        if given := getattr(query, field):
            for name in islice(_names_like(field, given), SHOWN):
                yield (field, given), (field, name)
    for predicate in query.tag_predicates:
        for other in islice(_predicates_like(predicate), SHOWN):
            yield parameter(predicate), parameter(other)


def has_empty_period(query: JobQuery) -> bool:
    """Whether a period of the query ends before it starts, and so can match no job."""
    given = query.filters
    starts = {each.field: value for each, value in given.items() if each.lookup == "gte"}
    return any(
        each.lookup == "lt" and each.field in starts and starts[each.field] >= until
        for each, until in given.items()
    )


def _names_like(field: str, given: str) -> Iterator[str]:
    """Stored values that differ in case or padding, or by an exception's module."""
    for facet in monitor.get_field_facet(field):
        shown = class_name(facet.value) if field == "error_type" else facet.value
        spellings = (facet.value.casefold(), shown.casefold())
        if facet.value != given and trimmed(given).casefold() in spellings:
            yield facet.value


def _predicates_like(given: JobTagPredicate) -> Iterator[JobTagPredicate]:
    yield from monitor.find_case_variants(given)
    if _matches(given):
        return
    key, value = (trimmed(text or "") or None for text in (given.key, given.value))
    if not (key or value):
        return
    guesses = [JobTagPredicate(key, value)]
    if key and not value:
        guesses.append(JobTagPredicate.has_label(key))
    elif value and not key:
        keys = [facet.value for facet in monitor.suggest_keys("", limit=TRIED_KEYS)]
        guesses += [JobTagPredicate(k, None if k == value else value) for k in keys]
    yield from filter(_matches, guesses)


def _matches(predicate: JobTagPredicate) -> bool:
    return bool(monitor.list_jobs(JobQuery(tag_predicates=[predicate]), limit=1))
