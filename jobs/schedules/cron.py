"""A cron expression in a time zone, and the ticks that it gives."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from jobs.core.fields import MAX_CRON_LENGTH

# Of the fields for seconds, minutes and hours.
_SIZES = (60, 60, 24)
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
        for field, size in zip(cron._fields(), _SIZES, strict=False):
            if any(int(step) > size for step in re.findall(r"/([0-9]+)", field)):
                raise ValueError(
                    f"In the cron expression {expression!r}, the step of {field!r} is above "
                    f"{size}. A step starts again with each minute, hour or day."
                )
        return cron

    def explain(self) -> str:
        return CronSim(self._text(), datetime.now(UTC)).explain()

    def ticks_after(self, moment: datetime) -> Iterator[datetime]:
        # cronsim allows for a change of the clocks only without seconds, so those are added here.
        seconds = sorted(CronSim(self._text(), moment).seconds)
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

    def _text(self) -> str:
        return _NICKNAMES.get(self.expression.lower(), self.expression)

    def _fields(self) -> list[str]:
        """All six."""
        return ["0", *self._text().split()][-6:]
