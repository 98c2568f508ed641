"""The values that ``parts/suspects.html`` shows."""

from typing import Any

from jobs import monitor
from jobs.core.query import JobQuery
from jobs.dashboard.components.pills import pill
from jobs.dashboard.links import Link

SHOWN = 3


def suspect_rows(query: JobQuery, jobs: Link) -> list[dict[str, Any]]:
    return [
        {"found": suspect, "link": (link := jobs.add(suspect.tag)), "pill": pill(suspect.tag, link)}
        for suspect in monitor.get_suspects(query, limit=SHOWN)
    ]
