"""The period that the overview, triage and a failure's page look back over."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.http import QueryDict
from django.utils import timezone

from jobs.dashboard.access import bad_filter
from jobs.dashboard.components import charts
from jobs.dashboard.links import Link

PERIODS = {
    "1h": ("1 h", timedelta(hours=1)),
    "24h": ("24 h", timedelta(hours=24)),
    "7d": ("7 d", timedelta(days=7)),
    "30d": ("30 d", timedelta(days=30)),
}


@dataclass(frozen=True, slots=True)
class Period:
    name: str
    text: str
    since: datetime
    now: datetime

    @property
    def edges(self) -> list[datetime]:
        """The first bar starts at a round time, and counts only what is inside the period."""
        return charts.bucket_edges(self.since, self.now)

    def tabs(self, here: Link) -> list[tuple[str, Link, bool]]:
        """For ``parts/period_tabs.html``."""
        return [(text, here.set(period=n), n == self.name) for n, (text, _) in PERIODS.items()]


def read_period(parameters: QueryDict) -> Period:
    if (name := parameters.get("period", "24h")) not in PERIODS:
        raise bad_filter([f"period is one of {', '.join(PERIODS)}."])
    # The index answers for whole seconds without asking the table.
    now = timezone.now().replace(microsecond=0)
    text, length = PERIODS[name]
    return Period(name, text, now - length, now)
