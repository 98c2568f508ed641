"""The query string of every page and of the API, read into a ``JobQuery``."""

import difflib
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

from jobs.fields import FILTERS, Field, Kind
from jobs.filters.times import parse_time
from jobs.models import Job
from jobs.query import MAX_JOB_ID, MAX_TAG_PREDICATES, JobQuery
from jobs.tags import JobTag, JobTagPredicate, checked_text

TAG_PREFIX = "tag."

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


def _parse_value(field: Field, text: str) -> object:
    if field.choices:
        return _parse_choice(field.choices, text)
    if field.kind is Kind.TEXT:
        return checked_text(text, "The value", field.max_length, ValueError)
    if field.kind is Kind.TIME:
        return parse_time(text, timezone.now())
    return _parse_integer(text, "a whole number")


def _parse_choice(choices: type[StrEnum], text: str) -> StrEnum:
    # Pages write dead_lettered with a hyphen.
    if (name := text.lower().replace("-", "_")) not in list(choices):
        raise ValueError(f"“{text[:60]}” is not one of {', '.join(choices)}.")
    return choices(name)


def _parse_integer(text: str, what: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 20 and int(text) <= MAX_JOB_ID):
        raise ValueError(f"“{text[:60]}” is not {what}.")
    return int(text)


def job_id(text: str) -> int:
    return _parse_integer(text, "a job's id")


class JobFilterSet(django_filters.FilterSet):  # type: ignore[misc]
    """Check ``problems`` before reading ``query``: a typo must never widen a filter.

    ``also`` names the caller's own parameters, which are not reported as unknown.
    """

    @classmethod
    def get_filters(cls) -> dict[str, _Filter]:
        """django-filter calls this once, to make ``base_filters``."""
        return {
            **{
                name: _Filter(name, parse=partial(_parse_value, each.field))
                for name, each in FILTERS.items()
            },
            "label": _Filter("label", parse=JobTagPredicate.has_label, many=True),
            "has": _Filter("has", parse=JobTagPredicate.has_key, many=True),
            "before": _Filter("before", parse=job_id),
        }

    def __init__(self, data: QueryDict, *, also: Collection[str] = ()) -> None:
        super().__init__(data, queryset=Job.objects.none())
        self.is_bound, self.data, self.also = True, data, also
        for name in data:
            if name.startswith(TAG_PREFIX):
                parse = partial(JobTagPredicate.has_key_value, name.removeprefix(TAG_PREFIX))
                self.filters[name] = _Filter(name, label=name, parse=parse, many=True)

    @cached_property
    def problems(self) -> list[Problem]:
        found = [Problem(name, errors[0]) for name, errors in self.errors.items()]
        unknown = [name for name in self.data if name not in self.filters and name not in self.also]
        found += [Problem(name[:120], self._advice(name)) for name in unknown]
        if not found and len(set(self._predicates)) > MAX_TAG_PREDICATES:
            found.append(Problem("tags", f"A filter takes at most {MAX_TAG_PREDICATES} of them."))
        return found

    def is_valid(self) -> bool:
        return not self.problems

    @cached_property
    def query(self) -> JobQuery:
        if self.problems:
            raise ValueError("; ".join(map(str, self.problems)))
        cleaned = self.form.cleaned_data
        return JobQuery(
            **{name: cleaned[name] for name in FILTERS}, tag_predicates=self._predicates
        )

    @property
    def before_id(self) -> int | None:
        """Where the page starts. Counts, exports and actions ignore it."""
        before: int | None = self.form.cleaned_data["before"]
        return before

    @property
    def _predicates(self) -> list[JobTagPredicate]:
        names = filter(is_tag_parameter, self.data)
        return [predicate for name in names for predicate in self.form.cleaned_data[name]]

    def _advice(self, name: str) -> str:
        value = self.data[name][:60]
        known = [*self.base_filters, *self.also]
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
        meant = f"tag.{name[:100]}={value}" if value else f"label={name[:100]}"
        return f"There is no such parameter. To filter by a tag, write {meant}."


def is_tag_parameter(name: str) -> bool:
    return name in ("label", "has") or name.startswith(TAG_PREFIX)


def parameter(predicate: JobTagPredicate | JobTag) -> Pair:
    """The name and value that stand for a predicate in a query string."""
    if predicate.key is None:
        return "label", predicate.value or ""
    if predicate.value is None:
        return "has", predicate.key
    return TAG_PREFIX + predicate.key, predicate.value
