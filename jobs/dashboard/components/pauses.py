"""The buttons that pause and resume a queue, a job type or a fair key."""

from collections.abc import Sequence
from typing import NamedTuple

from django.http import HttpRequest

from jobs import monitor
from jobs.dashboard.access import has_permission
from jobs.dashboard.links import Link
from jobs.monitor.pauses import PauseSnapshot
from jobs.operations.queues import TITLES, pause_refusals


class Switch(NamedTuple):
    field: str
    value: str
    pause: PauseSnapshot | None = None

    @classmethod
    def of(cls, pause: PauseSnapshot) -> "Switch":
        return cls(pause.field, pause.value, pause)

    @property
    def title(self) -> str:
        return TITLES[self.field]

    @property
    def link(self) -> Link:
        return Link.to("resume" if self.pause else "pause").set(**{self.field: self.value})

    @property
    def jobs_link(self) -> Link:
        return Link.to("jobs").set(state="scheduled", **{self.field: self.value})


def switch(field: str, value: str, pauses: Sequence[PauseSnapshot]) -> Switch:
    found = (pause for pause in pauses if (pause.field, pause.value) == (field, value))
    return Switch(field, value, next(found, None))


def switches(request: HttpRequest, **values: str | None) -> list[Switch]:
    """By field, those that this user may press and that would have an effect."""
    if not has_permission(request, "pause_queue"):
        return []
    pauses = monitor.list_pauses()
    found = (switch(field, value, pauses) for field, value in values.items() if value)
    return [each for each in found if each.pause or not pause_refusals([each.value], each.field)]
