"""The values that ``parts/suspects.html`` shows."""

from typing import Any

from jobs import monitor
from jobs.dashboard.components.job_set import JobSet
from jobs.dashboard.components.pills import pill

SHOWN = 3


def suspect_rows(dead: JobSet) -> list[dict[str, Any]]:
    return [
        {"found": each, "link": (link := dead.link.add(each.tag)), "pill": pill(each.tag, link)}
        for each in monitor.get_suspects(dead.query, limit=SHOWN)
    ]
