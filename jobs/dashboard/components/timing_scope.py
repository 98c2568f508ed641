"""What the Timings page and the comparison share: their period, and the choice of their table."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from django.http import HttpRequest

from jobs import monitor
from jobs.core.query import LONG_AGO, JobQuery
from jobs.dashboard.access import bad_filter
from jobs.dashboard.components.breakdown import title
from jobs.dashboard.components.periods import Period, read_period
from jobs.dashboard.links import Link
from jobs.filters.filterset import TAG_PREFIX, JobFilterSet
from jobs.filters.grouping import parse_grouping
from jobs.monitor.timings.percentiles import count_awaiting_timings

SHOWN_KEYS = 30
MAX_COUNTED_BACKFILL = 100_000


@dataclass(frozen=True, slots=True)
class Scope:
    """The jobs that finished in the chosen period, or within the filter's own times."""

    query: JobQuery
    period: Period
    since: datetime
    until: datetime
    is_custom: bool

    def tabs(self, here: Link) -> list[tuple[str, Link, bool]]:
        tabs = self.period.tabs(here.during("finished", None, None))
        return [(text, link, current and not self.is_custom) for text, link, current in tabs]


def read_scope(filters: JobFilterSet) -> Scope:
    query, period = filters.query, read_period(filters.data)
    until = max(min(query.finished_until or period.now, period.now), LONG_AGO)
    since = query.finished_since or until - (period.now - period.since)
    is_custom = bool(query.finished_since or query.finished_until)
    within = replace(query, finished_since=since)
    return Scope(within, period, min(max(since, LONG_AGO), until), until, is_custom)


def read_sides(filters: JobFilterSet, scope: Scope) -> tuple[JobQuery, JobQuery]:
    """What a comparison has before and after: two releases, or the period and the one before."""
    query, old, new = filters.query, filters.data.get("old"), filters.data.get("new")
    if not (old or new):
        since, until = scope.since, scope.until
        return (
            replace(scope.query, finished_since=since - (until - since), finished_until=since),
            replace(scope.query, finished_since=since, finished_until=until),
        )
    if not (old and new):
        raise bad_filter(["To compare releases, name both old and new."])
    if query.release:
        raise bad_filter(["This page compares two releases. Leave out the filter on release."])
    try:
        return replace(query, release=old), replace(query, release=new)
    except ValueError as error:
        raise bad_filter([error]) from None


def read_by(request: HttpRequest) -> str | None:
    try:
        if (by := request.GET.get("by")) is not None:
            parse_grouping(by)
    except ValueError as error:
        raise bad_filter([f"by: {error}"]) from None
    return by


def by_menu(by: str | None, default_key: str, query: JobQuery, here: Link) -> dict[str, Any]:
    """For ``parts/by_menu.html``. Without a choice: ``default_key`` if a job has it, else types."""
    keys = [facet.value for facet in monitor.suggest_keys("", query, limit=SHOWN_KEYS + 1)]
    by = by or (TAG_PREFIX + default_key if default_key in keys else "wire_name")
    fields = ("wire_name", "queue", "release", "label")
    return {
        "by": by,
        "title": title(by),
        "fields": [(title(name), here.set(by=name)) for name in fields],
        "keys": [(key, here.set(by=TAG_PREFIX + key)) for key in keys[:SHOWN_KEYS]],
        "has_more_keys": len(keys) > SHOWN_KEYS,
    }


def backfill() -> dict[str, int]:
    """For ``parts/timings_backfill.html``."""
    jobs = count_awaiting_timings(MAX_COUNTED_BACKFILL + 1)
    return {"jobs": min(jobs, MAX_COUNTED_BACKFILL), "is_more": jobs > MAX_COUNTED_BACKFILL}
