"""The query string of every page and of the API, read into a ``JobQuery``."""

import difflib
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property, partial
from typing import Any

import django_filters
from django import forms
from django.core.exceptions import ValidationError
from django.http import QueryDict
from django.utils import timezone

from jobs.core.durations import parse_milliseconds
from jobs.core.field_types import Field, Kind
from jobs.core.fields import FILTERS
from jobs.core.query import MAX_TAG_PREDICATES, JobQuery, checked_fingerprint, checked_value
from jobs.core.tags import JobTag, JobTagPredicate, checked_text
from jobs.filters.cursors import CURSORS, Cursor, ListOrder, parse_cursor, parse_integer
from jobs.filters.times import parse_time
from jobs.models import Job
from jobs.monitor.searches import search_problem

TAG_PREFIX = "tag."
NOT = "not."
"""Before a tag parameter, it makes an exclusion."""
TAG_PARAMETERS = ("label", "has", f"{NOT}label", f"{NOT}has")
"""Those with a fixed name. A keyed tag's parameter is named after its key."""

Pair = tuple[str, str]
"""A parameter's name and value."""

# Names that people try, and the parameter that each error message then suggests.
_ALIASES = {
    **{each.field.title: name for name, each in FILTERS.items() if each.field.title},
    "status": "state",
    "name": "wire_name",
    "since": "enqueued_since",
    "until": "enqueued_until",
}
# Ways in which people try to exclude: not.tenant, -label, exclude_tag.tenant, and label!=x.
_NEGATED = re.compile(r"(?:(?:not|exclude)[._: -]|[-!])(.+)|(.+)!", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Problem:
    parameter: str
    message: str

    def __str__(self) -> str:
        return f"{self.parameter}: {self.message}"


class _RepeatableField(forms.Field):
    """Reads every repeat of a parameter, untrimmed. ``CharField`` would keep the last, trimmed."""

    widget = forms.MultipleHiddenInput

    def __init__(self, *, parse: Callable[[str], object], many: bool = False, **kwargs: Any):
        super().__init__(**kwargs)
        self.parse, self.many = parse, many

    def clean(self, value: list[str] | None) -> Any:
        texts = list(dict.fromkeys(value or ()))
        if len(texts) > 1 and not self.many:
            raise ValidationError("It is given more than once. Filters are AND-ed; there is no OR.")
        try:
            parsed = [self.parse(text) for text in texts]
        except ValueError as error:
            raise ValidationError("%(error)s", params={"error": error}) from None
        return parsed if self.many else next(iter(parsed), None)


class _Filter(django_filters.Filter):  # type: ignore[misc]
    field_class = _RepeatableField


def _tag_filter(name: str) -> _Filter:
    return _Filter(name, label=name, parse=lambda value: predicate((name, value)), many=True)


def _parse_value(field: Field, text: str) -> object:
    if field.choices:
        return _parse_choice(field.choices, text)
    if field.name == "fingerprint":
        return checked_fingerprint(text)
    if field.kind is Kind.TEXT:
        return checked_text(text, "The value", field.max_length, ValueError)
    if field.kind is Kind.TIME:
        return parse_time(text, timezone.now())
    if field.kind is Kind.DURATION:
        return parse_integer(str(parse_milliseconds(text)), "a length of time")
    sign = -1 if text.startswith(("-", "\N{MINUS SIGN}")) else 1
    return checked_value(sign * parse_integer(text[sign < 0 :], "a whole number"), "It", field)


def _parse_choice(choices: type[StrEnum], text: str) -> StrEnum:
    # Pages write dead_lettered with a hyphen.
    if (name := text.lower().replace("-", "_")) not in list(choices):
        raise ValueError(f"“{text[:60]}” is not one of {', '.join(choices)}.")
    return choices(name)


class JobFilterSet(django_filters.FilterSet):  # type: ignore[misc]
    """Check ``problems`` before reading ``query``: a typo must never widen a filter.

    ``also`` names the caller's own parameters, which are not reported as unknown.
    """

    base_filters: dict[str, _Filter]

    @classmethod
    def get_filters(cls) -> dict[str, _Filter]:
        """django-filter calls this once, to make ``base_filters``."""
        return {
            **{
                name: _Filter(name, parse=partial(_parse_value, each.field))
                for name, each in FILTERS.items()
            },
            **{name: _tag_filter(name) for name in TAG_PARAMETERS},
            "first": _Filter("first", parse=partial(_parse_choice, ListOrder)),
            "before": _Filter("before", parse=parse_cursor),
        }

    def __init__(self, data: QueryDict, *, also: Collection[str] = ()) -> None:
        # Each filter is copied and made into a form field, so only those that are given are kept.
        self.base_filters = {
            name: each for name, each in type(self).base_filters.items() if name in data
        }
        super().__init__(data, queryset=Job.objects.none())
        self.is_bound, self.data, self.also = True, data, also
        for name in data:
            if is_tag_parameter(name):
                self.filters[name] = _tag_filter(name)

    @cached_property
    def problems(self) -> list[Problem]:
        # Most pages have no filter, and then need no form.
        errors = self.errors if self.filters else {}
        found = [Problem(name, messages[0]) for name, messages in errors.items()]
        unknown = [name for name in self.data if name not in self.filters and name not in self.also]
        found += [Problem(name[:120], self._advice(name)) for name in unknown]
        tags = (self._cleaned[name] for name in self.data if is_tag_parameter(name))
        if not found and sum(map(len, tags)) > MAX_TAG_PREDICATES:
            found.append(Problem("tags", f"A filter takes at most {MAX_TAG_PREDICATES} of them."))
        search_id = self._cleaned.get("search_id")
        if search_id is not None and (problem := search_problem(search_id)):
            found.append(Problem("search_id", problem))
        kinds, form = CURSORS[self.order]
        if not (found or self.before is None or isinstance(self.before, kinds)):
            found.append(Problem("before", f"With first={self.order} it is {form}."))
        return found

    @property
    def _cleaned(self) -> dict[str, Any]:
        return self.form.cleaned_data if self.filters else {}

    def is_valid(self) -> bool:
        return not self.problems

    @cached_property
    def query(self) -> JobQuery:
        if self.problems:
            raise ValueError("; ".join(map(str, self.problems)))
        cleaned = self._cleaned
        return JobQuery(
            **{name: cleaned.get(name) for name in FILTERS},
            tag_predicates=self._predicates(excluded=False),
            excluded_tags=self._predicates(excluded=True),
        )

    @property
    def order(self) -> ListOrder:
        """The list's order. Counts, exports and actions ignore it, and ``before`` too."""
        return self._cleaned.get("first") or ListOrder.NEWEST

    @property
    def before(self) -> Cursor | None:
        """Where the page starts."""
        before: Cursor | None = self._cleaned.get("before")
        return before

    @property
    def before_id(self) -> int | None:
        return self.before if isinstance(self.before, int) else None

    def _predicates(self, *, excluded: bool) -> list[JobTagPredicate]:
        names = (n for n in self.data if is_tag_parameter(n) and n.startswith(NOT) == excluded)
        return [each for name in names for each in self._cleaned[name]]

    def _advice(self, name: str) -> str:
        value = str(self.data[name])[:60]
        if negated := _NEGATED.fullmatch(name[:120]):
            return _exclusion_advice(negated[1] or negated[2], value)
        known = [*type(self).base_filters, *self.also]
        near = _ALIASES.get(name) or "".join(difflib.get_close_matches(name.lower(), known, 1, 0.8))
        if near:
            return f"There is no such parameter. Did you mean {near}={value}?"
        if name in ("tag", "tags"):
            return "Write a keyed tag as tag.KEY=VALUE, and a label as label=VALUE."
        if name.lower().startswith((TAG_PREFIX, "tags.")):
            key = name[:100].partition(".")[2]
            return f"There is no such parameter. Did you mean tag.{key}={value}?"
        if name in ("page", "offset", "cursor"):
            return "A list pages with before=ID, the last id that it showed."
        if name == "period":
            return f"There is no such parameter here. Did you mean finished_since=-{value}?"
        meant = f"tag.{name[:100]}={value}" if value else f"label={name[:100]}"
        return f"There is no such parameter. To filter by a tag, write {meant}."


def _exclusion_advice(name: str, value: str) -> str:
    if name in FILTERS or name in _ALIASES:
        return f"Only tags can be excluded, not {name}."
    if not is_tag_parameter(name):
        name, value = (TAG_PREFIX + name, value) if value else ("label", name)
    meant = f"{NOT}{name.removeprefix(NOT)}={value}"
    return f"There is no such parameter. To exclude a tag, write {meant}."


def is_tag_parameter(name: str) -> bool:
    return name in TAG_PARAMETERS or name.startswith((TAG_PREFIX, NOT + TAG_PREFIX))


def predicate(pair: Pair) -> JobTagPredicate:
    """The predicate that a tag parameter requires or excludes."""
    name, value = pair[0].removeprefix(NOT), pair[1]
    if name == "label":
        return JobTagPredicate.has_label(value)
    if name == "has":
        return JobTagPredicate.has_key(value)
    return JobTagPredicate.has_key_value(name.removeprefix(TAG_PREFIX), value)


def opposite(pair: Pair) -> Pair:
    """The exclusion of a tag parameter, or the inclusion of an excluded one."""
    name, value = pair
    return name.removeprefix(NOT) if name.startswith(NOT) else NOT + name, value


def tag_parameters(query: JobQuery) -> list[Pair]:
    excluded = map(opposite, map(parameter, query.excluded_tags))
    return [*map(parameter, query.tag_predicates), *excluded]


def parameter(tag: JobTagPredicate | JobTag) -> Pair:
    """The name and value that stand for a predicate in a query string."""
    if tag.key is None:
        return "label", tag.value or ""
    if tag.value is None:
        return "has", tag.key
    return TAG_PREFIX + tag.key, tag.value
