"""Saved views, alerts and the audit log."""

from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta

from jobs import monitor, operations
from jobs.alerts import actions, reads
from jobs.alerts.rule import InvalidRule, alert_data, checked_rule, parse_rule
from jobs.core.states import AlertMeasure
from jobs.endpoints.calling import (
    BadRequest,
    Changed,
    Id,
    Limit,
    Page,
    Reason,
    Results,
    by_id,
    endpoint,
)
from jobs.filters.saved import PAGE_OPTIONS
from jobs.monitor.audit import AuditEntry

if TYPE_CHECKING:
    PageName = str
    MeasureName = str
else:
    PageName, MeasureName = Literal[*PAGE_OPTIONS], Literal[*map(str, AlertMeasure)]

Filter = Annotated[str, Meta(description="A query string.")]


@dataclass(frozen=True)
class Alert:
    """``above`` and ``window`` are in the form that saving takes."""

    name: str
    filter: str
    measure: AlertMeasure
    above: str
    window: str
    per: str | None
    min_jobs: int
    channel: str | None
    silenced_until: datetime | None
    saved_at: datetime
    checked_at: datetime | None
    problem: str
    firing: list[str | None]


@dataclass(frozen=True)
class View:
    name: str
    filter: str
    page: str
    saved_at: datetime


@endpoint("GET views/")
def list_views() -> Results[View]:
    """The saved views."""
    return Results([View(v.name, v.filter, v.page, v.saved_at) for v in monitor.list_views()])


@endpoint("POST views/", "manage_alerts")
def save_view(
    user: Any, *, name: str, filter: Filter = "", page: PageName = "jobs", reason: Reason = ""
) -> Changed:
    """Save a view. It replaces any of the same name."""
    return Changed(operations.save_view(name, filter, page=page, actor=user, reason=reason))


@endpoint("DELETE views/", "manage_alerts")
def delete_view(user: Any, *, name: str) -> Changed:
    """Delete a view."""
    return Changed(operations.delete_view(name, actor=user))


@endpoint("POST views/rename/", "manage_alerts")
def rename_view(user: Any, *, name: str, new_name: str, reason: Reason = "") -> Changed:
    """Give a view another name."""
    return Changed(operations.rename_view(name, new_name, actor=user, reason=reason))


@endpoint("GET alerts/")
def list_alerts() -> Results[Alert]:
    """The alerts, each with the values that fire: null for one without per."""
    return Results([Alert(**alert_data(alert)) for alert in monitor.list_alerts()])


@endpoint("POST alerts/", "manage_alerts")
def save_alert(
    user: Any,
    *,
    name: str,
    measure: MeasureName,
    filter: Filter = "",
    above: Annotated[str, Meta(description="Such as 3, 5% or 30s.")] | int | float = "",
    window: Annotated[str, Meta(description="Such as 1h. It is 10m if left out.")] | int = "",
    per: Annotated[str, Meta(description="A tag key.")] | None = None,
    min_jobs: int | None = None,
    channel: str | None = None,
    reason: Reason = "",
) -> Changed:
    """Save an alert. It replaces any of the same name."""
    given = {"filter": filter, "measure": measure, "above": above, "window": window}
    more = {"per": per, "min_jobs": min_jobs}
    texts = {key: str(value).strip() for key, value in (given | more).items() if value is not None}
    try:
        rule = checked_rule(**parse_rule(texts))
    except InvalidRule as error:
        raise BadRequest({error.name: error.message}) from None
    return Changed(actions.save_rule(name, rule, channel, actor=user, reason=reason))


@endpoint("DELETE alerts/", "manage_alerts")
def delete_alert(user: Any, *, name: str) -> Changed:
    """Delete an alert."""
    return Changed(operations.delete_alert(name, actor=user))


@endpoint("POST alerts/silence/", "manage_alerts")
def silence_alert(
    user: Any, *, name: str, until: Annotated[datetime, Meta(tz=True)] | None, reason: Reason = ""
) -> Changed:
    """Send nothing until then. null ends a silence."""
    return Changed(operations.silence_alert(name, until, actor=user, reason=reason))


@endpoint("POST alerts/test/", "manage_alerts")
def test_channel(user: Any, *, channel: str) -> Changed:
    """Have a worker send a test message."""
    return Changed(actions.send_test(channel, actor=user))


@endpoint("GET alerts/messages/", "manage_alerts")
def list_alert_messages(
    *, limit: Limit = 50, before: Id | None = None
) -> Page[reads.MessageSnapshot]:
    """What the alerts have sent, or are still to send, newest first."""
    return by_id(reads.list_messages, limit, before)


@endpoint("POST alerts/messages/{id}/discard/", "manage_alerts")
def discard_alert_message(user: Any, id: int) -> Changed:
    """Stop trying to send a message."""
    return Changed(actions.discard_message(id, actor=user))


@endpoint("GET audit/", "view_audit")
def list_audit(
    *,
    job_id: Id | None = None,
    actor: str | None = None,
    action: str | None = None,
    fingerprint: str | None = None,
    limit: Limit = 50,
    before: Id | None = None,
) -> Page[AuditEntry]:
    """The audit log, newest first. The filter action_id selects the jobs that an entry moved."""
    read = partial(
        monitor.list_audit, job_id=job_id, actor=actor, action=action, fingerprint=fingerprint
    )
    return by_id(read, limit, before)
