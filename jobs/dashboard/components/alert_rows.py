"""Alerts, the values that fire and messages, as the pages show them."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.utils.safestring import SafeString

from jobs import monitor
from jobs.alerts import channels, text
from jobs.alerts.channels import ACCEPTED
from jobs.alerts.content import Content
from jobs.alerts.measures import Window
from jobs.alerts.reads import AlertSnapshot, Firing, MessageSnapshot, get_alerting_status
from jobs.alerts.rule import Rule, figure_text
from jobs.conf import config
from jobs.core.tags import JobTag
from jobs.dashboard.components.filter_bar import chips
from jobs.dashboard.components.pills import pill
from jobs.dashboard.links import Link
from jobs.filters.saved import parse_saved

# Checks are overdue after this many intervals.
OVERDUE_AFTER = 3


def alert_row(alert: AlertSnapshot, states: Sequence[Firing]) -> dict[str, Any]:
    """With a row for each of these ``states``. Their links have the times of the latest check."""
    rule = Rule.of(alert)
    row: dict[str, Any] = {"alert": alert, "description": rule.description, "firing": []}
    try:
        row["chips"] = chips(Link.of_filter("jobs", parse_saved(alert.filter)))
        since = alert.window_since if alert.checked_at else None
        window = Window.ending(rule, alert.checked_at or monitor.now(), since)
    except ValueError:
        # The alert's own problem says so.
        return row
    row["firing"] = [
        value_row(window, each.value or "", each.figure) | {"state": each} for each in states
    ]
    return row | {
        "period": window.measured.period,
        "more": len(alert.states) - len(states),
        "lacks_channel": bool(alert.channel and alert.channel not in config().alert_channels),
    }


def value_row(window: Window, value: str, figure: float) -> dict[str, Any]:
    link, rule = Link.of_query("jobs", window.jobs(value)), window.rule
    link = link.set(first=window.order)
    tag: SafeString | None = pill(JobTag(rule.per, value), link) if rule.per else None
    return {"value": value, "pill": tag, "figure": figure_text(rule.measure, figure), "link": link}


def message_row(message: MessageSnapshot, *, with_addresses: bool) -> dict[str, Any]:
    content, tries = Content.load(message.content), message.tries or {}
    everyone = channels.recipients(message.channel or "") if tries and not message.sent_at else {}
    missed = [each for id, each in everyone.items() if tries.get(id) != ACCEPTED]
    return {
        "message": message,
        "kind": "test" if not content.rule else "cleared" if content.is_all_clear else "firing",
        "summary": text.summary(content),
        "body": text.body(message.alert, content),
        "reached": sum(each == ACCEPTED for each in tries.values()),
        "missed": [each.label(in_full=with_addresses) for each in missed if len(everyone) > 1],
    }


def checking(alerts: Sequence[AlertSnapshot]) -> dict[str, Any]:
    """For ``parts/alert_checks.html``."""
    status, interval = get_alerting_status(), config().alert_interval
    first_saved = min((alert.saved_at for alert in alerts), default=None)
    since: datetime | None = status.checked_at or first_saved
    return {
        "status": status,
        "interval": interval,
        "is_overdue": bool(alerts and since and monitor.now() - since > OVERDUE_AFTER * interval),
    }
