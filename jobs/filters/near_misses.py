"""For a filter that finds nothing: what its author may have meant. Matching itself stays exact."""

from collections.abc import Iterator
from itertools import islice

from jobs import monitor
from jobs.encoding import class_name
from jobs.filters.filterset import Pair, parameter
from jobs.filters.text import trimmed
from jobs.monitor.snapshots import Dimension
from jobs.query import JobQuery
from jobs.tags import JobTagPredicate

SHOWN = 5
TRIED_KEYS = 10

_FIELDS: tuple[Dimension, ...] = ("queue", "wire_name", "error_type")


def near_misses(query: JobQuery) -> Iterator[tuple[Pair, Pair]]:
    """A parameter of the filter, and one like it that some job matches."""
    for field in _FIELDS:
        if given := getattr(query, field):
            for name in islice(_names_like(field, given), SHOWN):
                yield (field, given), (field, name)
    for predicate in query.tag_predicates:
        for other in islice(_predicates_like(predicate), SHOWN):
            yield parameter(predicate), parameter(other)


def has_empty_period(query: JobQuery) -> bool:
    periods = [
        (query.enqueued_since, query.enqueued_until),
        (query.finished_since, query.finished_until),
    ]
    return any(since and until and since >= until for since, until in periods)


def _names_like(field: Dimension, given: str) -> Iterator[str]:
    """Pages show an exception's class without its module, so people type that."""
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
