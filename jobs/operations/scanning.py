"""Looking through every tag for personal data, a page at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from django.db.models import Count, Max, Min

from jobs.models import Tag
from jobs.operations.personal import Kind, card_candidates, kinds

PAGE = 500


@dataclass(frozen=True, slots=True)
class Finding:
    """It holds no tag's value, so that a report leaks no personal data."""

    key: str | None
    """``""`` for labels, and ``None`` for the keys that look personal themselves."""
    kind: Kind
    values: int
    tags: int
    example_job: int


def scan_tags() -> list[Finding]:
    found: dict[tuple[str | None, Kind], Finding] = {}
    for key in _keys():
        for finding in scan_key(key):
            _add(found, finding)
    return sorted(found.values(), key=lambda each: (-each.tags, each.key or "", each.kind))


def value_pages(key: str | None) -> Iterator[list[tuple[str, int, int]]]:
    """Each value of a key, with its number of jobs and the newest of them."""
    rows = Tag.objects.filter(key=key).values_list("value").order_by("value")
    counted = rows.annotate(jobs=Count("*"), newest=Max("job_id"))
    last = ""
    while page := list(counted.filter(value__gt=last)[:PAGE]):
        yield page
        last = page[-1][0]


def _keys() -> Iterator[str | None]:
    yield None
    key = ""
    while key := Tag.objects.filter(key__isnull=False, key__gt=key).aggregate(k=Min("key"))["k"]:
        yield key


def scan_key(key: str | None) -> list[Finding]:
    own_kinds = kinds(None, key or "")
    shown = None if own_kinds else key or ""
    found: dict[tuple[str | None, Kind], Finding] = {}
    candidates = 0
    for page in value_pages(key):
        for value, jobs, newest in page:
            candidates += bool(card_candidates(value))
            for kind in own_kinds | kinds(key, value):
                _add(found, Finding(shown, kind, 1, jobs, newest))
    # One long id in ten passes a card's check by chance; real cards nearly all do.
    cards = found.get((shown, Kind.CARD))
    if cards and cards.values * 3 < candidates:
        del found[shown, Kind.CARD]
    return list(found.values())


def _add(found: dict[tuple[str | None, Kind], Finding], new: Finding) -> None:
    if old := found.get((new.key, new.kind)):
        newest = max(old.example_job, new.example_job)
        new = replace(
            new, values=old.values + new.values, tags=old.tags + new.tags, example_job=newest
        )
    found[new.key, new.kind] = new
