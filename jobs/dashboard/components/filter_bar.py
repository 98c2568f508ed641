"""The bar above a filtered page: a chip per active filter, the form and the time presets."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from django.utils import timezone

from jobs.core.durations import parse_milliseconds
from jobs.core.fields import DURATION_FILTERS, FILTERS, TIME_FILTERS
from jobs.core.query import LONG_AGO
from jobs.core.scope import current_scopes
from jobs.core.states import FINISHED_STATES, JobState
from jobs.dashboard import formatting
from jobs.dashboard.links import Link
from jobs.filters.filterset import NOT, TAG_PREFIX, Pair, opposite
from jobs.filters.saved import PAGE_OPTIONS as PAGE_OPTIONS
from jobs.filters.times import parse_time, relative_part
from jobs.monitor.searches import get_search
from jobs.monitor.values import TimeField

PRESETS = {"15 min": "-15m", "1 h": "-1h", "24 h": "-24h", "7 d": "-7d", "30 d": "-30d"}

# Those that a page sets itself.
FIXED_FILTERS = {
    "dead-letters": ("state", "phase", "failure_status"),
    "failure": ("state", "phase", "wire_name", "error_type", "fingerprint", "failure_status"),
}


@dataclass(frozen=True, slots=True)
class Chip:
    kind: str
    key: str | None
    value: str
    link: Link
    """Where it leads: for an active filter, to the page without it."""

    @property
    def excluded(self) -> bool:
        return "excluded" in self.kind


def chips(link: Link, page: str = "jobs") -> list[Chip]:
    pairs = (pair for pair in link.pairs if pair[0] not in PAGE_OPTIONS[page])
    return [Chip(*describe_parameter(pair), link.remove(pair)) for pair in pairs]


def describe_parameter(pair: Pair) -> tuple[str, str | None, str]:
    """The CSS classes, key and value with which a chip shows one filter parameter."""
    name, value = pair
    if name.startswith(NOT):
        kind, key, value = describe_parameter(opposite(pair))
        return f"{kind} excluded", key, value
    if name in ("state", "phase"):
        return "state", None, value
    if name == "label":
        return "label", None, value
    if name == "has":
        return "keyed any", value, "any"
    if name.startswith(TAG_PREFIX):
        return "keyed", name.removeprefix(TAG_PREFIX), value
    if name in DURATION_FILTERS:
        value = formatting.exact_milliseconds(parse_milliseconds(value))
    elif name in TIME_FILTERS and (length := relative_part(value)):
        value = f"{length} ago"
    elif name in TIME_FILTERS:
        time = parse_time(value, timezone.now())
        if (name, time) == ("failed_since", LONG_AGO):
            return "field", "failed", "at any time"
        value = formatting.exact_time(time)
    return "field", formatting.display_name(name), value


def time_field(link: Link, page: str = "jobs") -> TimeField | Literal["failed"]:
    """The time field that the page's chart and time presets use."""
    fields: tuple[TimeField | Literal["failed"], ...] = ("failed", "finished", "enqueued")
    for field in fields:
        if link.get(f"{field}_since") or link.get(f"{field}_until"):
            return field
    is_finished = page not in ("jobs", "breakdown") or link.get("state") in FINISHED_STATES
    return "finished" if is_finished else "enqueued"


def _searched(link: Link, page: str) -> Link:
    """The jobs that a search from this page looks at. The page then narrows what it finds."""
    options = dict.fromkeys(name for name in PAGE_OPTIONS[page] if name not in FILTERS)
    is_triage = page == "dead-letters"
    return link.set(**options, **{"state": JobState.DEAD_LETTERED} if is_triage else {})


def filter_bar(link: Link, page: str, submitted: Mapping[str, str] | None = None) -> dict[str, Any]:
    """``submitted`` is the input of an invalid form. Without it, inputs show the active filter."""
    values = dict(link.pairs) if submitted is None else submitted
    field = time_field(link, page)
    fixed = FIXED_FILTERS.get(page, ()) + ("unmuted", "failure_status") * bool(current_scopes())
    ranges = (*DURATION_FILTERS, *TIME_FILTERS)
    inputs = {n: f.field for n, f in FILTERS.items() if n not in (*fixed, *ranges)}
    choices = [(n, tuple(f.choices), values.get(n)) for n, f in inputs.items() if f.choices]
    names = [(n, values.get(n, "")) for n, f in inputs.items() if not f.choices]
    return {
        "link": link,
        "page": page,
        "save_view": Link.to("new-view").set(page=page, filter=link.query_string or None),
        "save_alert": Link.to("new-alert").set(page=page, filter=link.query_string or None),
        "chips": chips(link, page),
        "search_link": _searched(link, page).at("start-search"),
        "search": (id := link.get("search_id")) and get_search(int(id)),
        "values": values,
        "open": submitted is not None,
        "choices": tuple(choices),
        "names": tuple(names),
        # The two ends of each range stand side by side, so an odd input out takes two places.
        "widen_last": (len(choices) + len(names)) % 2,
        "ranges": tuple((name, values.get(name, "")) for name in ranges),
        "time_field": field,
        "presets": {"any time": "", **PRESETS},
        "zone": timezone.get_current_timezone_name(),
    }
