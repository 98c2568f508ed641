"""The bar above a filtered page: a chip per active filter, the form and the time presets."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from django.utils import timezone

from jobs.dashboard import formatting
from jobs.dashboard.links import Link
from jobs.filters.filterset import TAG_PREFIX, Pair
from jobs.filters.times import is_relative, parse_time
from jobs.monitor.snapshots import TimeField
from jobs.query import FINISHED_STATES, NAME_LIMITS, TIME_FIELDS, JobPhase, JobState

PRESETS = {"15 min": "-15m", "1 h": "-1h", "24 h": "-24h", "7 d": "-7d", "30 d": "-30d"}


@dataclass(frozen=True, slots=True)
class Chip:
    kind: str
    key: str | None
    value: str
    without: Link


def chips(link: Link) -> list[Chip]:
    return [Chip(*spelled(pair), link.remove(pair)) for pair in link.pairs]


def spelled(pair: Pair) -> tuple[str, str | None, str]:
    name, value = pair
    if name in ("state", "phase"):
        return "state", None, value
    if name == "label":
        return "label", None, value
    if name == "has":
        return "keyed any", value, "any"
    if name.startswith(TAG_PREFIX):
        return "keyed", name.removeprefix(TAG_PREFIX), value
    if name in TIME_FIELDS and is_relative(value):
        value = f"{value[1:]} ago"
    elif name in TIME_FIELDS:
        value = formatting.exact(parse_time(value, timezone.now()))
    return "field", formatting.word(name), value


def time_field(link: Link, page: str = "jobs") -> TimeField:
    """Whether a view is about when its jobs finished or when they were enqueued."""
    fields: tuple[TimeField, ...] = ("finished", "enqueued")
    for field in fields:
        if link.get(f"{field}_since") or link.get(f"{field}_until"):
            return field
    return "finished" if page != "jobs" or link.get("state") in FINISHED_STATES else "enqueued"


def filter_bar(link: Link, page: str, typed: Mapping[str, str] | None = None) -> dict[str, Any]:
    """``typed`` is what a refused form held; otherwise the inputs show the active filter."""
    values = dict(link.pairs) if typed is None else typed
    field = time_field(link, page)
    presets = {"any time": None, **PRESETS}
    return {
        "link": link,
        "page": page,
        "chips": chips(link),
        "typed": values,
        "open": typed is not None,
        "choices": [
            ("state", list(JobState), values.get("state")),
            ("phase", list(JobPhase), values.get("phase")),
        ],
        "names": [(name, values.get(name, "")) for name in NAME_LIMITS],
        "times": [(name, values.get(name, "")) for name in TIME_FIELDS],
        "time_field": field,
        "presets": [(text, link.during(field, since, None)) for text, since in presets.items()],
        "zone": timezone.get_current_timezone_name(),
    }
