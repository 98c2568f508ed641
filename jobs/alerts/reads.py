"""Reading saved views, alerts and their messages."""

from collections import defaultdict
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Count, Max, Min, QuerySet

from jobs.core.states import AlertMeasure
from jobs.db import reading
from jobs.models import Alert, AlertChecker, AlertMessage, AlertState, SavedView


@dataclass(frozen=True, slots=True)
class ViewSnapshot:
    id: int
    name: str
    filter: str
    page: str
    saved_by: str
    saved_at: datetime


@dataclass(frozen=True, slots=True)
class Firing:
    value: str | None
    since: datetime
    figure: float
    """At the latest check: a count, a fraction or seconds."""
    is_subsiding: bool
    """It is no longer above the threshold, and clears if that lasts."""


@dataclass(frozen=True, slots=True)
class AlertSnapshot:
    id: int
    name: str
    filter: str
    measure: AlertMeasure
    above: int | float | timedelta
    window: timedelta
    per: str | None
    min_jobs: int
    channel: str | None
    silenced_until: datetime | None
    """``None`` once that has passed."""
    saved_by: str
    saved_at: datetime
    checked_at: datetime | None
    problem: str
    """Why it cannot fire. If a check failed, the states are as the last good one left them."""
    window_since: datetime | None
    """Where the latest check's window began."""
    states: list[Firing]
    """Highest figure first."""

    @property
    def firing(self) -> list[str | None]:
        """The values of ``per`` that fire now. Without a key, ``None`` stands for the whole."""
        return [state.value for state in self.states]


@dataclass(frozen=True, slots=True)
class MessageSnapshot:
    id: int
    alert: str
    created_at: datetime
    content: dict[str, Any]
    channel: str | None
    next_try_at: datetime | None
    sent_at: datetime | None
    failures: int
    error_type: str | None
    tries: dict[str, str] | None


@dataclass(frozen=True, slots=True)
class AlertingStatus:
    checked_at: datetime | None
    unsent: int
    oldest_unsent_at: datetime | None
    failing: list[str]
    """The channels that have not taken a message that is still being tried."""


def list_views() -> list[ViewSnapshot]:
    """By name."""
    rows = SavedView.objects.values(*(field.name for field in fields(ViewSnapshot)))
    return sorted((ViewSnapshot(**row) for row in rows), key=lambda view: view.name.casefold())


def list_alerts() -> list[AlertSnapshot]:
    """By name."""
    with reading.snapshot() as snapshot:
        states = defaultdict(list)
        for each in AlertState.objects.filter(is_firing=True).order_by("-figure", "value"):
            firing = Firing(each.value or None, each.since, each.figure, bool(each.below_since))
            states[each.alert_id].append(firing)
        columns = [field.name for field in fields(AlertSnapshot) if field.name != "states"]
        rows = list(Alert.objects.values(*columns))
    for row in rows:
        measure, until = AlertMeasure(row["measure"]), row["silenced_until"]
        row.update(
            measure=measure,
            above=threshold_of(measure, row["above"]),
            silenced_until=until if until and until > snapshot.now else None,
        )
    alerts = (AlertSnapshot(**row, states=states[row["id"]]) for row in rows)
    return sorted(alerts, key=lambda alert: alert.name.casefold())


def threshold_of(measure: AlertMeasure, stored: float) -> int | float | timedelta:
    if measure.is_duration:
        return timedelta(seconds=stored)
    return stored if measure is AlertMeasure.FAILURE_RATE else int(stored)


def list_messages(
    limit: int, before: int | None = None, *, unsent: bool = False
) -> list[MessageSnapshot]:
    """Newest first, or the oldest of those that are ``unsent``."""
    messages = AlertMessage.objects.order_by("id" if unsent else "-id")
    if unsent:
        messages = messages.filter(next_try_at__isnull=False)
    if before is not None:
        messages = messages.filter(id__lt=before)
    return _snapshots(messages[:limit])


def get_alerting_status() -> AlertingStatus:
    unsent = AlertMessage.objects.filter(next_try_at__isnull=False)
    counted = unsent.aggregate(count=Count("id"), oldest=Min("created_at"))
    checked_at = AlertChecker.objects.values_list("checked_at", flat=True).first()
    failing = unsent.filter(failures__gt=0).values_list("channel", flat=True).distinct()
    names = sorted(map(str, failing)) if counted["count"] else []
    return AlertingStatus(checked_at, counted["count"], counted["oldest"], names)


def list_latest_tests() -> dict[str, MessageSnapshot]:
    """By channel."""
    latest = AlertMessage.objects.filter(alert="").values("channel").annotate(last=Max("id"))
    tests = _snapshots(AlertMessage.objects.filter(id__in=latest.values("last")))
    return {str(each.channel): each for each in tests}


def _snapshots(messages: QuerySet[AlertMessage]) -> list[MessageSnapshot]:
    rows = messages.values(*(field.name for field in fields(MessageSnapshot)))
    return [MessageSnapshot(**row) for row in rows]
