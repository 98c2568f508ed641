"""Builds URLs that keep, add or remove filter parameters."""

import hashlib
from dataclasses import dataclass
from datetime import datetime

from django.http import HttpRequest, HttpResponseRedirect
from django.urls import reverse
from django.utils.encoding import iri_to_uri
from django.utils.http import url_has_allowed_host_and_scheme

from jobs.core.fields import FILTERS
from jobs.core.query import JobQuery
from jobs.core.tags import JobTag, JobTagPredicate
from jobs.filters.cursors import ListOrder
from jobs.filters.filterset import (
    JobFilterSet,
    Pair,
    is_tag_parameter,
    opposite,
    parameter,
    tag_parameters,
)
from jobs.filters.saved import encode as encode
from jobs.filters.saved import encode_pair as encode_pair
from jobs.filters.times import format_time

MAX_CHECKED_URL = 2048
"""Django refuses a longer URL outright, though only its start says where it leads."""


class Redirect(HttpResponseRedirect):
    """To a URL of any length, since a filter can be long."""

    def __init__(self, url: str) -> None:
        super().__init__((encoded := iri_to_uri(url))[:MAX_CHECKED_URL])
        self["Location"] = encoded


def is_on_site(url: str, host: str | None = None) -> bool:
    return url_has_allowed_host_and_scheme(url[:MAX_CHECKED_URL], host)


def route(name: str, *args: object) -> str:
    return reverse(f"backwave:{name}", args=args)


def next_url(request: HttpRequest, otherwise: str = "") -> str:
    """The page that a form was sent from, if it is on this site."""
    target = request.POST.get("next") or request.GET.get("next", "")
    is_ours = target.startswith("/") and is_on_site(target)
    return target if is_ours and target.isprintable() else otherwise or route("jobs")


def element_id(prefix: str, *parts: str) -> str:
    """An id that follows from what an element shows, so that a refresh patches the same one."""
    return f"{prefix}-{hashlib.blake2s(repr(parts).encode(), digest_size=8).hexdigest()}"


@dataclass(frozen=True)
class Link:
    """A path and its query parameters. Values stay as text, so ``-1h`` stays relative.

    It never holds ``before``: every change of the filter restarts paging.
    """

    path: str
    pairs: tuple[Pair, ...] = ()

    @classmethod
    def to(cls, name: str) -> "Link":
        return cls(route(name))

    @classmethod
    def of_filter(cls, name: str, filters: JobFilterSet) -> "Link":
        scalars = [(key, str(filters.data[key])) for key in FILTERS if key in filters.data]
        link = cls(route(name), (*scalars, *tag_parameters(filters.query)))
        given = filters.query.filters
        return link.set(**{each.name: given[each] for each in given if each.field.choices})

    @classmethod
    def of_list(cls, filters: JobFilterSet) -> "Link":
        """The job list, in the order that was asked for."""
        return cls.of_filter("jobs", filters).in_order(filters.order)

    @classmethod
    def of_query(cls, name: str, query: JobQuery) -> "Link":
        link = cls(route(name), tuple(tag_parameters(query)))
        return link.set(**{key: getattr(query, key) for key in FILTERS})

    def at(self, name: str, *args: object) -> "Link":
        """The same filter on another page."""
        return Link(route(name, *args), self.pairs)

    def get(self, name: str) -> str | None:
        return dict(self.pairs).get(name)

    def set(self, **values: str | int | datetime | None) -> "Link":
        """Replace single-valued parameters; ``None`` removes one."""
        given = {name: value for name, value in self.pairs if not is_tag_parameter(name)}
        for name, value in values.items():
            if value is None:
                given.pop(name, None)
            else:
                given[name] = format_time(value) if isinstance(value, datetime) else str(value)
        scalars = [(name, given.pop(name)) for name in FILTERS if name in given]
        tags = [pair for pair in self.pairs if is_tag_parameter(pair[0])]
        return Link(self.path, (*scalars, *tags, *given.items()))

    def during(self, field: str, since: str | datetime | None, until: datetime | None) -> "Link":
        return self.set(**{f"{field}_since": since, f"{field}_until": until})

    def in_order(self, order: ListOrder) -> "Link":
        return self.set(first=None if order is ListOrder.NEWEST else order)

    def slowest_first(self) -> "Link":
        return self.in_order(ListOrder.SLOWEST)

    def longest_wait_first(self) -> "Link":
        return self.in_order(ListOrder.LONGEST_WAIT)

    def add(self, predicate: JobTagPredicate | JobTag) -> "Link":
        return self.including(parameter(predicate))

    def including(self, pair: Pair) -> "Link":
        """With this filter parameter, in place of the one that would contradict it."""
        if pair in self.pairs:
            return self
        if pair[0] in FILTERS:
            return self.set(**{pair[0]: pair[1]})
        contrary = opposite(pair)
        return Link(self.path, (*[other for other in self.pairs if other != contrary], pair))

    def excluding(self, pair: Pair) -> "Link | None":
        """With the exclusion of this parameter. Only tags can be excluded."""
        return self.including(opposite(pair)) if is_tag_parameter(pair[0]) else None

    def remove(self, pair: Pair) -> "Link":
        return Link(self.path, tuple(other for other in self.pairs if other != pair))

    def toggle(self, pair: Pair) -> "Link":
        return self.remove(pair) if pair in self.pairs else self.including(pair)

    @property
    def query_string(self) -> str:
        return encode(self.pairs)

    def __str__(self) -> str:
        return f"{self.path}?{self.query_string}" if self.pairs else self.path
