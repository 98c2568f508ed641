"""What a message says. It is stored in parts, so that a tag can still be erased from it."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

import msgspec

from jobs.alerts.measures import Reading, Window
from jobs.alerts.rule import Rule
from jobs.core.states import AlertMeasure, JobState
from jobs.core.tags import JobTag
from jobs.filters.saved import query_string
from jobs.monitor.selection import select
from jobs.monitor.selection.protocol import ALL, ranked
from jobs.monitor.timings.suspects import get_slow_suspects
from jobs.monitor.triage.failures import load_failures
from jobs.monitor.triage.suspects import get_suspects

# This many values of a message get a failure and suspects.
EXPLAINED = 5
SUSPECTS = 2


@dataclass(frozen=True, slots=True)
class TopFailure:
    fingerprint: str
    error_type: str
    place: str
    """Its location, or else its job type."""
    jobs: int
    of_jobs: int


@dataclass(frozen=True, slots=True)
class SuspectTag:
    tag: JobTag
    share: float
    baseline: float


@dataclass(frozen=True, slots=True)
class Change:
    value: str
    """Empty for an alert without a key."""
    is_firing: bool
    figure: float | None
    """``None`` if there are too few jobs to say."""
    jobs: int | None = None
    failure: TopFailure | None = None
    suspects: list[SuspectTag] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Content:
    rule: Rule | None
    """``None`` for a test. Its filter has fixed times."""
    until: datetime
    changes: list[Change] = field(default_factory=list)
    """Those that fire come first, highest figure first."""
    since: datetime | None = None
    incident: str = ""
    firing: int | None = None
    """How many values fire in all. Without it, these changes are all that is known."""
    ending: str = ""
    """Why the incident is over, if not because it has cleared."""

    @property
    def is_all_clear(self) -> bool:
        return bool(self.rule) and not (self.firing or any(c.is_firing for c in self.changes))

    @property
    def measured(self) -> Rule:
        """The rule, with the length of time that the figures are about."""
        assert self.rule
        return Window.ending(self.rule, self.until, self.since).measured

    def dump(self) -> dict[str, Any]:
        stored: dict[str, Any] = msgspec.to_builtins(self)
        return stored

    @classmethod
    def load(cls, stored: dict[str, Any]) -> "Content":
        return msgspec.convert(stored, cls)


def make_content(window: Window, changes: list[Change], firing: int) -> Content:
    ordered = sorted(changes, key=lambda c: (not c.is_firing, -(c.figure or 0), c.value))
    rule = replace(window.rule, filter=query_string(window.query))
    return Content(rule, window.until, ordered, window.since, firing=firing)


def explained(content: Content, window: Window, readings: dict[str, Reading]) -> Content:
    """With the top failure and the suspects of the first values that fire."""
    first = [
        _explain(change, window, readings[change.value])
        if change.is_firing and change.value in readings
        else change
        for change in content.changes[:EXPLAINED]
    ]
    return replace(content, changes=[*first, *content.changes[EXPLAINED:]])


def _explain(change: Change, window: Window, reading: Reading) -> Change:
    jobs, failure = window.jobs(change.value or ALL), None
    if window.rule.measure is AlertMeasure.OLDEST_WAIT:
        return change
    if window.rule.measure is AlertMeasure.RUN_P95:
        suspects = get_slow_suspects(jobs, limit=SUSPECTS)
    else:
        sizes = {
            fingerprint: size
            for fingerprint, size in select(jobs).by_field("fingerprint").items()
            if fingerprint in reading.fingerprints or not reading.fingerprints
        }
        for top in load_failures({each.value: each.count for each in ranked(sizes, 1)}):
            place, every = top.location or top.wire_name, select(jobs).count()
            failure = TopFailure(top.fingerprint, top.error_type, place, top.dead_letters, every)
        suspects = get_suspects(replace(jobs, state=JobState.DEAD_LETTERED), limit=SUSPECTS)
    tags = [SuspectTag(each.tag, each.share, each.baseline) for each in suspects]
    return replace(change, failure=failure, suspects=tags)
