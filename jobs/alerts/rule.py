"""What an alert watches, checked when it is made, and read from what people type."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from datetime import timedelta
from typing import Any

from jobs.alerts.reads import AlertSnapshot
from jobs.conf import config
from jobs.core.durations import parse_duration, parse_milliseconds
from jobs.core.fields import TIME_FILTERS
from jobs.core.query import MAX_TAG_PREDICATES, JobQuery
from jobs.core.states import FINISHED_STATES, AlertMeasure, JobPhase, JobState
from jobs.core.tags import checked_key
from jobs.core.wording import count_with_noun, exact_milliseconds, percent, precise_duration
from jobs.filters.saved import encode, pairs_of, parse_saved
from jobs.filters.text import trimmed
from jobs.monitor.breakdown import MIN_JOBS

DEFAULT_WINDOW = timedelta(minutes=10)
SHORTEST_WINDOW, LONGEST_WINDOW = timedelta(seconds=1), timedelta(days=31)
MAX_NUMBER = 10**9

SET_BY_THE_RULE = (
    *(name for name in TIME_FILTERS if not name.startswith("enqueued")),
    "unmuted",
    "failure_status",
)
MEASURED_STATES = (JobState.SUCCEEDED, JobState.DEAD_LETTERED)
"""A rate or a percentile is true only for a time from which all such jobs are stored."""

# The states that a filter may name, because the measure looks at no others or does not mind.
_STATES = {
    AlertMeasure.DEAD_LETTERS: (JobState.DEAD_LETTERED,),
    AlertMeasure.NEW_FAILURE: (JobState.DEAD_LETTERED,),
    AlertMeasure.OLDEST_WAIT: (JobState.SCHEDULED,),
    AlertMeasure.RUN_P95: FINISHED_STATES,
}


class InvalidRule(ValueError):
    def __init__(self, name: str, message: object) -> None:
        super().__init__(f"{name}: {message}")
        self.name, self.message = name, str(message)


@dataclass(frozen=True, slots=True)
class Rule:
    """Make one with ``checked_rule``."""

    filter: str
    measure: AlertMeasure
    above: float
    """A count, a fraction or seconds."""
    window: timedelta
    per: str | None
    min_jobs: int

    @classmethod
    def of(cls, stored: Any) -> "Rule":
        """Of an alert's row or snapshot."""
        above = (
            stored.above.total_seconds() if isinstance(stored.above, timedelta) else stored.above
        )
        measure = AlertMeasure(stored.measure)
        return cls(stored.filter, measure, above, stored.window, stored.per, stored.min_jobs)

    def query(self) -> JobQuery:
        """With relative times as of now. Measures of failed attempts ignore the jobs' state now."""
        query = parse_saved(self.filter).query
        return replace(query, state=None) if self.reads_failures else query

    @property
    def reads_failures(self) -> bool:
        return not self.measure.is_duration

    @property
    def period(self) -> str:
        """The words that follow a figure. A wait is measured now, and has none."""
        is_now = self.measure is AlertMeasure.OLDEST_WAIT
        return "" if is_now else f" in {precise_duration(self.window)}"

    @property
    def description(self) -> str:
        least = f", from {count_with_noun(self.min_jobs, 'job')}" * self.measure.needs_min_jobs
        if self.measure is AlertMeasure.NEW_FAILURE and not self.above:
            return f"any new or regressed failure{self.period}"
        return f"more than {figure_text(self.measure, self.above)}{self.period}{least}"


def figure_text(measure: AlertMeasure, figure: float) -> str:
    match measure:
        case AlertMeasure.DEAD_LETTERS:
            return count_with_noun(int(figure), "dead letter")
        case AlertMeasure.NEW_FAILURE:
            return count_with_noun(int(figure), "new or regressed failure")
        case AlertMeasure.FAILURE_RATE:
            return f"{percent(figure)} dead letters"
        case AlertMeasure.OLDEST_WAIT:
            return f"{precise_duration(timedelta(seconds=figure))} of waiting"
        case AlertMeasure.RUN_P95:
            return f"{precise_duration(timedelta(seconds=figure))} of run time at p95"


def checked_rule(
    *,
    filter: str = "",
    measure: str,
    above: float | timedelta | None = None,
    window: timedelta = DEFAULT_WINDOW,
    per: str | None = None,
    min_jobs: int = MIN_JOBS,
) -> Rule:
    """Raises ``InvalidRule``."""
    measure = _checked_measure(measure)
    if not isinstance(window, timedelta) or not SHORTEST_WINDOW <= window <= LONGEST_WINDOW:
        raise InvalidRule("window", "It must be a length of time from one second to 31 days.")
    for state in MEASURED_STATES if measure.needs_min_jobs else ():
        if (kept := config().retention.get(state, window)) < window:
            message = f"Jobs that are {state} are pruned after {precise_duration(kept)}."
            raise InvalidRule("window", f"{message} It cannot be longer than that.")
    if type(min_jobs) is not int or not 1 <= min_jobs <= MAX_NUMBER:
        raise InvalidRule("min_jobs", f"It must be a whole number from 1 to {MAX_NUMBER:,}.")
    try:
        per = None if per is None else checked_key(per)
    except ValueError as error:
        raise InvalidRule("per", error) from None
    text = _checked_filter(filter, measure, per)
    return Rule(text, measure, _checked_threshold(measure, above), window, per, min_jobs)


def parse_rule(typed: Mapping[str, str]) -> dict[str, Any]:
    """The arguments of ``checked_rule``, from text. Those that are empty keep their defaults."""
    texts = {name: text for name, given in typed.items() if (text := trimmed(given))}
    measure = _checked_measure(texts.get("measure", "").lower().replace("-", "_"))
    parsers = {
        "filter": str,
        "above": lambda text: _parse_threshold(measure, text),
        "window": parse_duration,
        "per": str,
        "min_jobs": _parse_count,
    }
    arguments: dict[str, Any] = {"measure": measure}
    for name in (name for name in parsers if name in texts):
        try:
            arguments[name] = parsers[name](texts[name])  # type: ignore[operator]
        except (ValueError, OverflowError) as error:
            raise InvalidRule(name, error) from None
    return arguments


def as_typed(value: float | timedelta) -> str:
    """A threshold or a window, in a form that ``parse_rule`` reads back."""
    if not isinstance(value, timedelta):
        return (
            str(value)
            if isinstance(value, int)
            else f"{value * 100:.9f}".rstrip("0").rstrip(".") + "%"
        )
    if value.microseconds:
        return f"{value.total_seconds():.3f} s"
    return exact_milliseconds(value // timedelta(milliseconds=1))


def alert_data(alert: AlertSnapshot) -> dict[str, Any]:
    """An alert as the API and the command line give it."""
    left_out = ("id", "states", "saved_by", "window_since")
    names = (field.name for field in fields(alert) if field.name not in left_out)
    data = {name: getattr(alert, name) for name in names}
    return data | {
        "above": as_typed(alert.above),
        "window": as_typed(alert.window),
        "firing": alert.firing,
    }


def _checked_measure(measure: str) -> AlertMeasure:
    if measure not in list(AlertMeasure):
        raise InvalidRule("measure", f"It is one of {', '.join(AlertMeasure)}.")
    return AlertMeasure(measure)


def _checked_filter(text: str, measure: AlertMeasure, per: str | None) -> str:
    try:
        filters = parse_saved(text)
    except ValueError as error:
        raise InvalidRule("filter", error) from None
    query = filters.query
    if timed := [name for name in SET_BY_THE_RULE if getattr(query, name)]:
        raise InvalidRule("filter", f"The measure and its window set {timed[0]}. Leave it out.")
    if query.state and query.state not in _STATES.get(measure, ()):
        raise InvalidRule("filter", f"{measure} cannot be measured in the state {query.state}.")
    if query.phase is JobPhase.HELD:
        raise InvalidRule("filter", "Held jobs wait for a limit, and no alert measures them.")
    if query.phase and measure is not AlertMeasure.OLDEST_WAIT:
        raise InvalidRule("filter", f"{measure} cannot be measured in one phase.")
    if per and len(query.predicates) == MAX_TAG_PREDICATES:
        raise InvalidRule("filter", f"With per, it takes at most {MAX_TAG_PREDICATES - 1} tags.")
    return encode(pairs_of(filters, without=["first"]))


def _checked_threshold(measure: AlertMeasure, above: object) -> float:
    if measure.is_duration:
        if not isinstance(above, timedelta) or not timedelta(0) <= above <= timedelta(days=365):
            raise InvalidRule("above", f"For {measure} it is a length of time, up to a year.")
        return above.total_seconds()
    if measure is AlertMeasure.FAILURE_RATE:
        if isinstance(above, bool) or not isinstance(above, int | float) or not 0 <= above < 1:
            raise InvalidRule("above", "A rate is from 0 to below 1, such as 0.05 for 5%.")
        return above
    if above is not None and (type(above) is not int or not 0 <= above <= MAX_NUMBER):
        raise InvalidRule("above", f"For {measure} it is a whole number, from 0 to {MAX_NUMBER:,}.")
    return above or 0


def _parse_threshold(measure: AlertMeasure, text: str) -> float | timedelta:
    if measure.is_duration:
        if re.fullmatch("[0-9.,]*[1-9][0-9.,]*", text[:100]):
            raise ValueError(f"The unit of “{text[:60]}” is unclear. Write 500ms, 30s or 5m.")
        return timedelta(milliseconds=parse_milliseconds(text))
    if measure is not AlertMeasure.FAILURE_RATE:
        return _parse_count(text)
    found = re.fullmatch(r"([0-9]{0,3}[.,]?[0-9]{1,9}) ?(%?)", text)
    share = float(found[1].replace(",", ".")) / (100 if found[2] else 1) if found else math.inf
    if share >= 1:
        raise ValueError("Write a rate below 100%, as 5% or as 0.05.")
    return share


def _parse_count(text: str) -> int:
    if not re.fullmatch("[0-9]{1,12}|[0-9]{1,3}(,[0-9]{3}){1,3}", text):
        raise ValueError(f"“{text[:60]}” is not a whole number.")
    return int(text.replace(",", ""))
