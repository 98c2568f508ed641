"""A cron expression in a time zone, and the ticks that it gives."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from jobs.core.fields import MAX_CRON_LENGTH


class _Field(NamedTuple):
    values: range
    starts_again_with: str
    names: Sequence[str] = ()
    """Those of its values, from the first."""


_FIELDS = (
    _Field(range(60), "minute"),
    _Field(range(60), "hour"),
    _Field(range(24), "day"),
    _Field(range(1, 32), "month"),
    _Field(range(1, 13), "year", "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC".split()),  # noqa: SIM905
    _Field(range(7), "week", "SUN MON TUE WED THU FRI SAT".split()),  # noqa: SIM905
)
_NICKNAMES = {
    "@hourly": "0 * * * *",
    **dict.fromkeys(("@daily", "@midnight"), "0 0 * * *"),
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    **dict.fromkeys(("@yearly", "@annually"), "0 0 1 1 *"),
}


@dataclass(frozen=True, slots=True)
class Cron:
    """Every time that it takes is aware, and every time that it gives is in UTC."""

    expression: str
    time_zone: str

    @classmethod
    def parse(cls, expression: object, time_zone: object) -> "Cron":
        """Raises ``ValueError`` with the reason."""
        if not isinstance(expression, str) or len(expression) > MAX_CRON_LENGTH:
            raise ValueError(f"cron must be a string of up to {MAX_CRON_LENGTH:,} characters.")
        cron = cls(" ".join(expression.split()), str(time_zone))
        try:
            ZoneInfo(cron.time_zone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(
                f'{time_zone!r} is not a time zone. Give an IANA name, such as "Europe/Berlin".'
            ) from None
        try:
            if cron.first_after(datetime.now(UTC)) is None:
                raise CronSimError("It never fires")
        except CronSimError as error:
            raise ValueError(
                f"The cron expression {expression!r} cannot be used. {error}. It takes five "
                f"fields, six with seconds first, or one of {', '.join(_NICKNAMES)}."
            ) from None
        for text, field in zip(cron._written(), _FIELDS, strict=True):
            if any(int(step) > len(field.values) for step in re.findall(r"/([0-9]+)", text)):
                raise ValueError(
                    f"In the cron expression {expression!r}, the step of {text!r} is above "
                    f"{len(field.values)}. A step starts again with each {field.starts_again_with}."
                )
        return cron

    def explain(self) -> str:
        """cronsim's words, for an equal expression that it describes truly."""
        fields = self._fields()
        parsed = CronSim(" ".join(fields), datetime.now(UTC))
        listed = {0: parsed.seconds, 1: parsed.minutes, 2: parsed.hours, 4: parsed.months}
        for place, values in listed.items():
            # "Every 45th minute" would be untrue of minutes 0 and 45.
            steps = map(int, re.findall(r"/([0-9]+)", fields[place]))
            if any(len(_FIELDS[place].values) % step for step in steps):
                fields[place] = ",".join(map(str, sorted(values)))
        covers_all = {*range(1, 32)} <= parsed.days or {*range(1, 7)} < parsed.weekdays & {
            *range(8)
        }
        # Unless one starts with a star, a day needs to match only one of the two.
        if covers_all and not any(fields[place].startswith("*") for place in (3, 5)):
            fields[3] = fields[5] = "*"
        return CronSim(" ".join(fields[fields[0] == "0" :]), datetime.now(UTC)).explain()

    def ticks_after(self, moment: datetime) -> Iterator[datetime]:
        # cronsim allows for a change of the clocks only without seconds, so those are added here.
        seconds = sorted(CronSim(" ".join(self._fields()), moment).seconds)
        start = (moment.astimezone(UTC) - timedelta(minutes=1)).astimezone(ZoneInfo(self.time_zone))
        minutes = CronSim(" ".join(self._fields()[1:]), start)
        ticks = (each.astimezone(UTC) + timedelta(seconds=n) for each in minutes for n in seconds)
        return (tick for tick in ticks if tick > moment)

    def first_after(self, moment: datetime) -> datetime | None:
        return next(self.ticks_after(moment), None)

    def latest(self, since: datetime, until: datetime) -> datetime:
        """The last tick up to ``until``, given that ``since`` is a tick."""
        span = timedelta(minutes=1)
        while until - span > since:
            if ticks := list(takewhile(until.__ge__, self.ticks_after(until - span))):
                return ticks[-1]
            span *= 2
        return max(takewhile(until.__ge__, self.ticks_after(since)), default=since)

    def _written(self) -> list[str]:
        """All six fields."""
        fields = _NICKNAMES.get(self.expression.lower(), self.expression).split()
        if len(fields) not in (5, 6):
            raise CronSimError("Wrong number of fields")
        return ["0", *fields][-6:]

    def _fields(self) -> list[str]:
        """As cronsim takes them."""
        return [
            ",".join(_unwrapped(term, field) for term in text.split(","))
            for text, field in zip(self._written(), _FIELDS, strict=True)
        ]


def _unwrapped(term: str, field: _Field) -> str:
    """A range past the field's end, such as 22-2 or SAT-SUN, as a list. Anything else as it is."""
    if not (found := re.fullmatch(r"([0-9A-Z]+)-([0-9A-Z]+)(?:/([1-9][0-9]*))?", term.upper())):
        return term
    numbers = {str(value): value for value in field.values}
    numbers |= dict(zip(field.names, field.values, strict=False))
    if field is _FIELDS[-1]:
        numbers["7"] = 7  # Sunday again.
    first, last = (numbers.get(end.lstrip("0") or "0") for end in found.group(1, 2))
    if first is None or last is None or first <= last:
        return term
    values = [*range(first, field.values.stop), *range(field.values.start, last + 1)]
    return ",".join(map(str, values[:: int(found[3] or 1)]))
