"""Saving, silencing and deleting alerts, and what operators do with their messages."""

from dataclasses import asdict
from datetime import datetime, timedelta

from django.db.models import F

from jobs import db
from jobs.alerts import incidents, named
from jobs.alerts.rule import DEFAULT_WINDOW, InvalidRule, Rule, checked_rule
from jobs.conf import config
from jobs.core.query import check_aware
from jobs.models import Alert, AlertMessage, AlertState
from jobs.monitor.breakdown import MIN_JOBS
from jobs.operations.values import UNNAMED, ActionRefused, Actor, actor_name, checked_reason

LONGEST_SILENCE = timedelta(days=366)


def save_alert(
    name: str,
    *,
    filter: str = "",
    measure: str,
    above: float | timedelta | None = None,
    window: timedelta = DEFAULT_WINDOW,
    per: str | None = None,
    min_jobs: int = MIN_JOBS,
    channel: str | None = None,
    actor: Actor = UNNAMED,
    reason: str = "",
) -> bool:
    """Make the alert, or replace the one of this name. Returns whether that changed anything."""
    try:
        rule = checked_rule(
            filter=filter, measure=measure, above=above, window=window, per=per, min_jobs=min_jobs
        )
    except InvalidRule as error:
        raise ActionRefused(str(error)) from None
    return save_rule(name, rule, channel, actor=actor, reason=reason)


def save_rule(
    name: str,
    rule: Rule,
    channel: str | None,
    *,
    actor: Actor,
    reason: str = "",
    seen: datetime | bool = True,
) -> bool:
    """It replaces only an alert saved at ``seen``: with ``True`` any, and with ``False`` none."""
    name, actor, reason = named.checked_name(name), actor_name(actor), checked_reason(reason)
    columns = asdict(rule) | {"channel": None if channel is None else checked_channel(channel)}
    with db.writing():
        alert, is_new = named.insert_or_lock(Alert, name, columns | named.stamp(actor))
        if not is_new:
            if (Rule.of(alert), alert.channel) == (rule, channel):
                return False
            if seen not in (True, alert.saved_at):
                raise ActionRefused(
                    f"{alert.saved_by} has changed this alert since you opened it."
                    if seen
                    else f"Another alert is named “{name}”."
                )
            if (alert.measure, alert.per) != (rule.measure, rule.per):
                incidents.end(alert, "it now watches something else")
                AlertState.objects.filter(alert=alert.id).delete()
            elif alert.channel != channel:
                incidents.end(alert, "it no longer reports here")
                alert.channel = channel
                incidents.begin_again(alert)
            unchecked = {"problem": "", "checked_at": None, "window_since": alert.covered_until}
            _update(alert, **columns, **named.stamp(actor), **unchecked)
        each = f", for each {rule.per}" if rule.per else ""
        target = f", to {channel}" if channel else ""
        detail = f"“{name}”: {rule.description}{each}{target}"
        named.record("save_alert", actor, detail, reason, rule.query())
    return True


def silence_alert(
    name: str, until: datetime | None, *, actor: Actor = UNNAMED, reason: str = ""
) -> bool:
    """No message or signal goes out until then. ``None``, or a past time, ends a silence."""
    actor, reason, now = actor_name(actor), checked_reason(reason), db.now()
    if until is not None:
        check_aware(until, "until")
        if until - now > LONGEST_SILENCE:
            raise ActionRefused("A silence lasts a year at most. Delete the alert instead.")
    with db.writing():
        alert = named.lock_existing(Alert, name)
        before, after = (t if t and t > now else None for t in (alert.silenced_until, until))
        if before == after:
            return False
        _update(alert, silenced_until=after)
        end = f" until {after.isoformat(' ', 'seconds')}" if after else ""
        action = "silence_alert" if after else "unsilence_alert"
        named.record(action, actor, f"“{alert.name}”{end}", reason)
    return True


def delete_alert(name: str, *, actor: Actor = UNNAMED, reason: str = "") -> bool:
    """Returns whether there was one. If it fires, its channel gets an all-clear."""
    actor, reason = actor_name(actor), checked_reason(reason)
    with db.writing():
        if alert := named.lock_named(Alert, name):
            incidents.end(alert, "it was deleted")
            Alert.objects.filter(id=alert.id).delete()
            named.record("delete_alert", actor, f"“{alert.name}”", reason)
    return alert is not None


def send_test(channel: str, *, actor: Actor = UNNAMED) -> bool:
    """Store a message for a worker to send. False if such a one is waiting already."""
    channel, actor = checked_channel(channel), actor_name(actor)
    with db.writing():
        unsent = AlertMessage.objects.filter(next_try_at__isnull=False, channel=channel)
        now = db.now()
        # The channel may just have been mended.
        unsent.update(next_try_at=now)
        if unsent.filter(alert=incidents.TEST).exists():
            return False
        incidents.add_test(channel)
        named.record("test_channel", actor, f"“{channel}”", "")
    return True


def discard_message(id: int, *, actor: Actor = UNNAMED) -> bool:
    """Stop trying to send it. False if it was sent or discarded already."""
    actor = actor_name(actor)
    with db.writing():
        unsent = AlertMessage.objects.filter(id=id, next_try_at__isnull=False)
        if message := unsent.select_for_update().first():
            unsent.update(next_try_at=None)
            named.record("discard_message", actor, f"Message {id} to “{message.channel}”", "")
    return message is not None


def checked_channel(channel: str) -> str:
    if channel not in (known := list(config().alert_channels)):
        others = f"It has {', '.join(known)}." if known else "It is empty."
        raise ActionRefused(f'BACKWAVE["ALERT_CHANNELS"] has no “{str(channel)[:100]}”. {others}')
    return channel


def _update(alert: Alert, **columns: object) -> None:
    named.update(alert, **columns, version=F("version") + 1)
