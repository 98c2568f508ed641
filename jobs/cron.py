"""A cron expression in a time zone, and the ticks that it gives."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

MAX_CRON_LENGTH = 1000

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
        return cron

    def explain(self) -> str:
        return self._from(datetime.now(UTC)).explain()

    def ticks_after(self, moment: datetime) -> Iterator[datetime]:
        # In an hour that the clocks repeat, cronsim may begin with a tick of the first pass.
        ticks = (tick.astimezone(UTC) for tick in self._from(moment))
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

    def _from(self, moment: datetime) -> CronSim:
        fields = _NICKNAMES.get(self.expression.lower(), self.expression)
        return CronSim(fields, moment.astimezone(ZoneInfo(self.time_zone)))
