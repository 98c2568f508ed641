"""The releases that have run jobs, and when each began to."""

from dataclasses import dataclass
from datetime import datetime

from jobs import db
from jobs.db import sql


@dataclass(frozen=True, slots=True)
class ReleaseStart:
    name: str
    started_at: datetime
    """When its first attempt started."""


def list_releases(
    limit: int, since: datetime | None = None, until: datetime | None = None
) -> list[ReleaseStart]:
    """The latest that began in a half-open period, newest first."""
    # Raw SQL: every chart asks, and the ORM takes longer to build this than the database to answer.
    bounds = {test: time for test, time in ((">=", since), ("<", until)) if time}
    rows = sql.fetch(
        f"""SELECT name, {sql.time_as_text("started_at")} AS since FROM backwave_release
        WHERE {" AND ".join(f"started_at {test} %s" for test in bounds) or "true"}
        ORDER BY started_at DESC, name DESC LIMIT {limit:d}""",
        list(map(db.connection().ops.adapt_datetimefield_value, bounds.values())),
    )
    aware = sql.time_zone_setter()
    return [ReleaseStart(name, aware(time)) for name, time in rows]
