"""Suggestions for a parameter that matches no job: similar ones that do. Matching stays exact."""

import difflib
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from jobs import monitor
from jobs.codec.encoding import class_name
from jobs.core.field_types import Kind
from jobs.core.fields import FACETS
from jobs.core.query import JobQuery
from jobs.core.tags import MAX_KEY_LENGTH, JobTagPredicate
from jobs.filters.filterset import NOT, TAG_PREFIX, Pair, opposite, parameter
from jobs.filters.text import trimmed

SHOWN = 5
TRIED_KEYS = 20

_TEXT_FACETS = [name for name, field in FACETS.items() if field.kind is Kind.TEXT]
# What can stand between a key and a value that were typed into one input.
_SEPARATOR = re.compile(r"!=|==|[=:|\s]")


def near_misses(query: JobQuery) -> Iterator[tuple[Pair, Pair]]:
    """Pairs of a parameter of the filter and a similar one that some job matches."""
    for field in _TEXT_FACETS:
        if given := getattr(query, field):
            others = (name for name in _names_like(field, given) if name != given)
            for name in islice(others, SHOWN):
                yield (field, given), (field, name)
    for predicate in query.tag_predicates:
        for other in _parameters_like(predicate, _fields_like(predicate)):
            yield parameter(predicate), other


def unmatched_exclusions(query: JobQuery) -> Iterator[tuple[Pair, list[Pair]]]:
    """Each exclusion that no job meets, with similar ones that some job does.

    A typo in an exclusion widens the filter, so no empty list would give it away.
    """
    for predicate in query.excluded_tags:
        if not _matches(predicate):
            similar = _parameters_like(predicate)
            excluding = [each if each[0].startswith(NOT) else opposite(each) for each in similar]
            yield opposite(parameter(predicate)), excluding


def has_empty_period(query: JobQuery) -> bool:
    """Whether a range of the query ends before it starts, and so can match no job."""
    given = query.filters
    starts = {each.field: value for each, value in given.items() if each.lookup == "gte"}
    return any(
        starts[each.field] >= end if each.lookup == "lt" else starts[each.field] > end
        for each, end in given.items()
        if each.lookup in ("lt", "lte") and each.field in starts
    )


def _names_like(field: str, given: str) -> Iterator[str]:
    """Stored values that differ at most in case, in padding or by an exception's module."""
    for facet in monitor.get_field_facet(field):
        shown = class_name(facet.value) if field == "error_type" else facet.value
        spellings = (facet.value.casefold(), shown.casefold())
        if trimmed(given).casefold() in spellings:
            yield facet.value


def _fields_like(given: JobTagPredicate) -> list[Pair]:
    """Filters on a field whose value was typed as a tag: ``v42``, or ``release`` and ``v42``."""
    if _matches(given) or (given.key and _matches(JobTagPredicate.has_key(given.key))):
        return []
    text = trimmed(given.value or given.key or "")
    if "!=" in text:  # Only tags can be excluded.
        return []
    # The whole text, or the value in "release=v42".
    texts = dict.fromkeys((text, _SEPARATOR.split(text)[-1]))
    found = ((f, name) for f in _TEXT_FACETS for each in texts for name in _names_like(f, each))
    return list(islice(found, SHOWN))


def _parameters_like(given: JobTagPredicate, fields: Sequence[Pair] = ()) -> list[Pair]:
    """Other readings as a tag, then ``fields``, and only failing those a part of a value."""
    found = [parameter(other) for other in monitor.find_case_variants(given)]
    key, value = (trimmed(text or "") or None for text in (given.key, given.value))
    if (key or value) and not _matches(given):
        for guess, excluded in _guesses(key, value):
            stored = [guess] if _matches(guess) else monitor.find_case_variants(guess)
            found += map(opposite, map(parameter, stored)) if excluded else map(parameter, stored)
        found = [*found, *fields] or _values_holding(key if value else None, value or key or "")
    return list(dict.fromkeys(found))[:SHOWN]


def _guesses(key: str | None, value: str | None) -> Iterator[tuple[JobTagPredicate, bool]]:
    """Other readings of the same text, each with whether it would be an exclusion."""
    yield JobTagPredicate(key, value), False
    if key and value:
        # A query string reads tag.tenant!=42 as the key "tenant!".
        if key.endswith("!") and (stem := trimmed(key[:-1])):
            yield JobTagPredicate(stem, value), True
        if len(value) <= MAX_KEY_LENGTH:
            yield JobTagPredicate(value, key), False
        if key not in (keys := _common_keys()):
            for near in difflib.get_close_matches(key, keys, 1, 0.8):
                yield JobTagPredicate(near, value), False
        return
    text = key or value or ""
    yield JobTagPredicate(None, text), False
    for separator in islice(_SEPARATOR.finditer(text, 0, MAX_KEY_LENGTH), SHOWN):
        left = trimmed(text[: separator.start()]).removeprefix(TAG_PREFIX)
        if left and (right := trimmed(text[separator.end() :])):
            yield JobTagPredicate(left, right), separator[0] == "!="
    for other in _common_keys():
        is_key = other.casefold() == text.casefold()
        yield JobTagPredicate(other, None if is_key else text), False


def _values_holding(key: str | None, text: str) -> list[Pair]:
    """Tags whose value holds the text, as ``A-20950`` holds ``20950``: of one key, or of any."""
    found: list[Pair] = []
    for each in [key] if key else [None, *_common_keys()]:
        page = monitor.get_breakdown_page(
            "tag" if each else "label", key=each, search=text, limit=SHOWN
        )
        found += [parameter(JobTagPredicate(each, row.value)) for row in page.rows]
    # The shortest values are the closest to what was typed.
    return sorted(found, key=lambda pair: len(pair[1]))


def _common_keys() -> list[str]:
    return [facet.value for facet in monitor.suggest_keys("", limit=TRIED_KEYS)]


def _matches(predicate: JobTagPredicate) -> bool:
    return bool(monitor.list_jobs(JobQuery(tag_predicates=[predicate]), limit=1))
