"""An incident lasts from an alert's first firing value until its last one clears.

Every message is stored here, under its incident's id, so a channel hears of both ends or of none.
"""

import secrets
from dataclasses import replace

from jobs import db
from jobs.alerts.content import Change, Content, make_content
from jobs.alerts.measures import Window
from jobs.alerts.rule import Rule
from jobs.models import Alert, AlertMessage, AlertState

TEST = ""
"""The alert's name in a test message."""


def tell(alert: Alert, content: Content) -> None:
    """For a locked alert."""
    incident = alert.incident or _new_id()
    _add_message(alert.name, alert.channel, replace(content, incident=incident))
    alert.incident = incident if content.firing else None
    Alert.objects.filter(id=alert.id).update(incident=alert.incident)


def end(alert: Alert, why: str) -> None:
    """Give the all-clear, if anyone has heard that it fires."""
    if AlertState.objects.filter(alert=alert.id, is_announced=True).exists() or alert.incident:
        tell(alert, Content(Rule.of(alert), db.now(), firing=0, ending=why))


def begin_again(alert: Alert) -> None:
    """Tell a new channel what the last one knew."""
    if states := list(AlertState.objects.filter(alert=alert.id, is_announced=True)):
        changes = [Change(each.value, True, each.figure) for each in states]
        window = Window.ending(Rule.of(alert), alert.checked_at or db.now(), alert.window_since)
        tell(alert, make_content(window, changes, len(states)))


def add_test(channel: str) -> None:
    _add_message(TEST, channel, Content(None, db.now(), incident=_new_id()))


def _new_id() -> str:
    return f"backwave-{secrets.token_hex(12)}"


def _add_message(alert: str, channel: str | None, content: Content) -> None:
    AlertMessage.objects.create(
        alert=alert,
        created_at=(now := db.now()),
        content=content.dump(),
        channel=channel,
        next_try_at=now if channel else None,
    )
