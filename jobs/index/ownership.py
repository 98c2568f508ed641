"""Which format gets the index's tables when processes of several formats share a database.

The tables hold one format at a time, and processes of any other read with plain SQL. A process
rebuilds another format's index only once that format has stopped using it. So two formats never
rebuild against each other, and writers never pay for two indexes.
"""

from jobs import db
from jobs.index.folding import now_microseconds
from jobs.index.status import Status
from jobs.models import Worker

# In microseconds. A command that builds the index has no worker row, so its folds must show it.
RECENT_FOLD = 30 * 10**6


def has_other_workers(status: Status | None) -> bool:
    """Whether the index has another format, and a worker of that format is alive."""
    if not status or status.is_own_format:
        return False
    return Worker.objects.filter(index_format=status.format, expires_at__gt=db.now()).exists()


def is_used_by_other_format(status: Status | None) -> bool:
    """Whether the index has another format, which has a live worker or has folded recently."""
    if not status or status.is_own_format:
        return False
    return abs(now_microseconds() - status.version) < RECENT_FOLD or has_other_workers(status)
