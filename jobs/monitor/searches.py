"""Stored searches: what each found, and who may use that as a filter."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, fields
from datetime import timedelta
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from pyroaring import BitMap64

from jobs.core.field_types import MAX_JOB_ID
from jobs.db import reading
from jobs.models import StoredSearch

LIFE = timedelta(days=1)
PARTS = ("error", "log", "payload", "output")

_searchable: ContextVar[tuple[str, ...]] = ContextVar("backwave_searchable", default=PARTS)


@dataclass(frozen=True, slots=True)
class Search:
    id: int
    within: tuple[str, ...]
    total: int
    """The jobs that it set out to scan."""
    scanned: int
    matches: int
    unreadable: int
    """The jobs that did not match, and have a value that no key opens."""
    is_done: bool


def searchable_by(user: Any) -> tuple[str, ...]:
    if user.has_perm("backwave.view_sensitive_data"):
        return PARTS
    return PARTS[:2] if user.has_perm("backwave.view_errors") else ()


@contextmanager
def searching_as(user: Any) -> Iterator[None]:
    """Inside, ``get_search`` refuses those that the user could not have made."""
    token = _searchable.set(searchable_by(user))
    try:
        yield
    finally:
        _searchable.reset(token)


def get_search(id: int) -> Search | None:
    row = _live(id).values(*(field.name for field in fields(Search))).first()
    if not set(row["within"] if row else PARTS[:1]) <= set(_searchable.get()):
        raise PermissionDenied("Only someone who could have made this search may use it.")
    return Search(**row | {"within": tuple(row["within"])}) if row else None


def search_problem(id: int) -> str | None:
    """Why it cannot be a filter."""
    if not (search := get_search(id)):
        return "There is no such search. One is deleted after a day."
    return None if search.is_done else "The search has not looked at every job yet."


def found_by(id: int) -> BitMap64:
    """Nothing, unless the search is complete."""
    stored = _live(id).filter(is_done=True).values_list("job_ids", flat=True).first()
    return BitMap64.deserialize(bytes(stored)) if stored else BitMap64()


def _live(id: int) -> QuerySet[StoredSearch]:
    return StoredSearch.objects.filter(id=min(id, MAX_JOB_ID), created_at__gt=reading.now() - LIFE)
