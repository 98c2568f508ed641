"""Checking alerts: from figures to changes of state, stored together with their message."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple

from django.db.models import F

from jobs import db
from jobs.alerts import incidents
from jobs.alerts.content import Change, Content, explained, make_content
from jobs.alerts.measures import WELL_BELOW, Reading, Readings, Window
from jobs.alerts.rule import Rule
from jobs.codec.encoding import error_type_of
from jobs.conf import config
from jobs.core.states import AlertMeasure
from jobs.core.wording import quote_if_needed
from jobs.db import reading
from jobs.errors import QueryTimeout
from jobs.models import Alert, AlertMessage, AlertState
from jobs.signals import alert_changed

logger = logging.getLogger("jobs.alerts")

HISTORY = timedelta(days=90)


class AlertChange(NamedTuple):
    """The arguments of ``alert_changed``."""

    name: str
    value: str | None
    firing: bool


def check_alerts(should_go_on: Callable[[], bool] = lambda: True) -> Iterator[list[AlertChange]]:
    """Check each alert in turn, and yield what was stored. One that fails stops no other."""
    for id in Alert.objects.order_by("id").values_list("id", flat=True):
        if not should_go_on():
            return
        try:
            yield _check(id)
        except Exception as error:
            # If the database is away, this raises too, and the caller tries the round again.
            _note_problem(id, error)
    old = AlertMessage.objects.filter(next_try_at=None, created_at__lt=db.now() - HISTORY)
    if old.exists():
        with db.writing():
            old.delete()


def _check(id: int) -> list[AlertChange]:
    limit = config().query_time_limit
    with reading.snapshot(limit):
        if not (alert := Alert.objects.filter(id=id).first()):
            return []
        states = {state.value: state for state in AlertState.objects.filter(alert=id)}
        window = Window.now(Rule.of(alert), alert.covered_until)
        readings = window.read()
        lacks_key = not readings and window.lacks_key()
    _advance(states, readings, window, id)
    is_silenced = bool(alert.silenced_until and alert.silenced_until > window.until)
    changes = [] if is_silenced else _announce(states, readings, window.rule)
    content = make_content(window, changes, sum(each.is_announced for each in states.values()))
    # The message matters more than its explanation.
    with suppress(QueryTimeout):
        if any(change.is_firing for change in changes):
            with reading.snapshot(limit):
                content = explained(content, window, readings)
    problem = f"No job has the key {quote_if_needed(alert.per or '')}." if lacks_key else ""
    if not _store(alert, list(states.values()), content, problem):
        return []
    return [AlertChange(alert.name, each.value or None, each.is_firing) for each in content.changes]


def _advance(states: dict[str, AlertState], readings: Readings, window: Window, id: int) -> None:
    """A value fires when it is above. It clears when well below, or below for a whole window."""
    rule, now = window.rule, window.until
    for value, found in readings.items():
        if found.is_above(rule):
            new = AlertState(alert_id=id, value=value, is_firing=False, is_announced=False)
            if not (state := states.setdefault(value, new)).is_firing:
                state.is_firing, state.since = True, now
            state.figure, state.below_since = found.figure, None
    for value, state in states.items():
        found = _reading(readings, value, rule)
        if state.is_firing and not found.is_above(rule):
            state.figure, state.below_since = found.figure, state.below_since or now
            is_well_below = found.figure <= rule.above * WELL_BELOW and found.is_sure(rule)
            state.is_firing = not (is_well_below or now - state.below_since >= rule.window)


def _reading(readings: Readings, value: str, rule: Rule) -> Reading:
    """Without jobs a count is zero, but a percentile is unknown."""
    return readings.get(value) or Reading(0, 0 if rule.measure is AlertMeasure.RUN_P95 else None)


def _announce(states: dict[str, AlertState], readings: Readings, rule: Rule) -> list[Change]:
    """What differs from the last message. The states are marked as told."""
    changes = []
    for value, state in states.items():
        found = _reading(readings, value, rule)
        further = found.fingerprints - set(state.fingerprints) if found.is_above(rule) else set()
        if state.is_firing != state.is_announced or further:
            figure = found.figure if found.is_sure(rule) else None
            changes.append(Change(value, state.is_firing, figure, found.jobs))
            state.is_announced, state.fingerprints = state.is_firing, sorted(found.fingerprints)
        if further:
            # So that the message explains the newcomer.
            readings[value] = Reading(found.figure, fingerprints=frozenset(further))
    return changes


def _store(alert: Alert, states: list[AlertState], content: Content, problem: str) -> bool:
    """False if anyone else has changed or checked the alert meanwhile."""
    with db.writing():
        unchanged = Alert.objects.filter(id=alert.id, version=alert.version)
        checked = {"checked_at": content.until, "window_since": content.since, "problem": problem}
        if not unchanged.update(version=F("version") + 1, **checked):
            return False
        if states:
            AlertState.objects.filter(alert=alert.id).delete()
            AlertState.objects.bulk_create(s for s in states if s.is_firing or s.is_announced)
        # A redaction may have erased the last value that fired.
        if content.changes or (alert.incident and not content.firing):
            incidents.tell(alert, content)
    return True


def _note_problem(id: int, error: Exception) -> None:
    # Only our own messages are sure to be public.
    if isinstance(error, QueryTimeout):
        problem = f"{error} Narrow the filter, or shorten the window."
    else:
        problem = f"The check raised {error_type_of(error)}."
    with db.writing():
        is_new = Alert.objects.filter(id=id).exclude(problem=problem).update(problem=problem)
    if is_new:
        logger.warning("Alert %s could not be checked. %s", id, problem)


def announce_alerts(changes: Iterable[AlertChange]) -> None:
    for change in changes:
        alert_changed.send_robust(sender=AlertChange, **change._asdict())
