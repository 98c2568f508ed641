"""Keys and values to offer someone who is typing, with exact counts within a query."""

from heapq import nsmallest
from itertools import islice
from typing import Literal

from jobs.core.query import Counts, JobQuery
from jobs.core.scope import unscoped
from jobs.core.tags import MAX_VALUE_LENGTH, JobTagPredicate, checked_text
from jobs.db import reading
from jobs.models import Tag
from jobs.monitor.search.case_variants import stored_prefixes
from jobs.monitor.selection import select
from jobs.monitor.selection.protocol import Selection
from jobs.monitor.selection.querysets import (
    checked_facet_key,
    checked_limit,
    checked_query,
)
from jobs.monitor.values import TagFacet

# Bounds the work for text that is stored in very many mixtures of case.
MAX_CASE_VARIANTS = 64


def suggest_keys(text: str, query: JobQuery | None = None, *, limit: int = 10) -> list[TagFacet]:
    """The keys that hold ``text`` in any letter case, with how many jobs have each."""
    query, limit = checked_query(query), checked_limit(limit)
    if not _can_match(text):
        return []
    with reading.snapshot():
        return _best_matches(select(query).by_key(), text, limit)


def suggest_values(
    key: str, text: str, query: JobQuery | None = None, *, limit: int = 10
) -> list[TagFacet]:
    """Values of ``key`` (labels for ``""``) that hold ``text`` in any letter case.

    An equal one comes first, then those that start with it, each largest first. An identifier on
    very many jobs offers only the first values that start with the text.
    """
    key, query, limit = checked_facet_key(key), checked_query(query), checked_limit(limit)
    if not _can_match(text):
        return []
    with reading.snapshot():
        jobs = select(query)
        if not jobs.is_identifier(key):
            found = jobs.by_value(key)
        else:
            found = _values_with_prefix(jobs, key, text, limit)
            if jobs.is_quick_to_rank(key):
                found |= {each.value: each.count for each in jobs.top_values(key, limit, text)[0]}
    return _best_matches(found, text, limit)


def is_searched_by_prefix(key: str) -> bool:
    """Whether ``suggest_values`` offers only the first values that start with the text."""
    with reading.snapshot():
        jobs = select(JobQuery())
        return jobs.is_identifier(key) and not jobs.is_quick_to_rank(key)


def find_case_variants(predicate: JobTagPredicate) -> list[JobTagPredicate]:
    """Predicates that match some job and differ from this one only in letter case."""
    if not isinstance(predicate, JobTagPredicate):
        raise TypeError(f"predicate must be a JobTagPredicate, not {type(predicate).__name__}.")
    with reading.snapshot():
        keys: list[str | None] = [None]
        if predicate.key is not None:
            keys = [*_spellings("key", predicate.key, key__isnull=False)]
        if predicate.value is None:
            found = [JobTagPredicate(key, None) for key in keys]
        else:
            found = [
                JobTagPredicate(key, v)
                for key in keys
                for v in _spellings("value", predicate.value, key=key)
            ]
        return [other for other in found if other != predicate and _is_stored(other)]


def _can_match(text: object) -> bool:
    try:
        return text == "" or bool(checked_text(text, "text", MAX_VALUE_LENGTH))
    except ValueError:
        return False


def _is_stored(predicate: JobTagPredicate) -> bool:
    return bool(select(JobQuery(tag_predicates=[predicate])).newest(1, None))


def _spellings(column: Literal["key", "value"], text: str, **among: object) -> list[str]:
    """Of any job, so that each step is one look-up. The caller keeps those that match its jobs."""
    with unscoped():
        found = stored_prefixes(Tag.objects.filter(**among), column, text)
        return [*islice(found, MAX_CASE_VARIANTS)]


def _values_with_prefix(jobs: Selection, key: str, text: str, limit: int) -> Counts:
    found: Counts = {}
    for prefix in _spellings("value", text, key=key or None):
        found |= jobs.first_values(key, prefix, limit)
    return found


def _best_matches(counts: Counts, text: str, limit: int) -> list[TagFacet]:
    folded = text.casefold()
    order = [
        (value != text, other != folded, not other.startswith(folded), -count, value)
        for value, count in counts.items()
        if folded in (other := value.casefold())
    ]
    return [TagFacet(value, counts[value]) for *_, value in nsmallest(limit, order)]
