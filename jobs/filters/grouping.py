"""The parameter ``by``, which names a table of timings after what its rows filter on."""

from jobs.core.tags import checked_key
from jobs.filters.filterset import TAG_PREFIX
from jobs.monitor.values import Grouping

FIELDS = ("wire_name", "queue", "release", "state", "error_type", "engine")
FORMS = f"{TAG_PREFIX}KEY, label, or one of {', '.join(FIELDS)}"


def parse_grouping(by: str) -> Grouping:
    if by.startswith(TAG_PREFIX):
        return "tag", checked_key(by.removeprefix(TAG_PREFIX))
    if by not in ("label", *FIELDS):
        raise ValueError(f"It is {FORMS}.")
    return ("tag", "") if by == "label" else (by, "")
