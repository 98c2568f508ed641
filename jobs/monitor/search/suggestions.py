"""Keys and values to offer someone who is typing, with exact counts within a query."""

from heapq import nsmallest
from itertools import islice

from jobs.core.query import Counts, JobQuery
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
    tags_matching,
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
            keyed = Tag.objects.filter(key__isnull=False)
            keys = [*islice(stored_prefixes(keyed, "key", predicate.key), MAX_CASE_VARIANTS)]
        if predicate.value is None:
            found = [JobTagPredicate(key, None) for key in keys]
        else:
            found = [
                JobTagPredicate(key, v)
                for key in keys
                for v in _case_variants(key, predicate.value)
            ]
        return [other for other in found if other != predicate and _is_stored(other)]


def _can_match(text: object) -> bool:
    try:
        return text == "" or bool(checked_text(text, "text", MAX_VALUE_LENGTH))
    except ValueError:
        return False


def _is_stored(predicate: JobTagPredicate) -> bool:
    # Ordering forces the index. PostgreSQL may otherwise scan the table for a first match.
    return bool(tags_matching(predicate).order_by("value", "job_id").values("value")[:1])


def _case_variants(key: str | None, text: str) -> list[str]:
    return [*islice(stored_prefixes(Tag.objects.filter(key=key), "value", text), MAX_CASE_VARIANTS)]


def _values_with_prefix(jobs: Selection, key: str, text: str, limit: int) -> Counts:
    found: Counts = {}
    for prefix in _case_variants(key or None, text):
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
