"""Erasing tags that wait, in a stored Celery message, for the rest of its chain."""

import json
from collections.abc import Callable

from jobs import db
from jobs.core.tags import JobTag
from jobs.models import CeleryTask

BATCH = 1000


def erase_later_tags(matches: Callable[[JobTag], bool]) -> None:
    """Erase each tag that ``matches``, so that no requeue hands it to a later task."""
    waiting = CeleryTask.objects.exclude(later_tags=None).order_by("id")
    after = 0
    while True:
        with db.writing():
            batch = waiting.filter(id__gt=after).select_for_update()
            rows = list(batch.values_list("id", "later_tags")[:BATCH])
            for id, stored in rows:
                pairs = json.loads(stored or "[]")
                kept = [None if pair and matches(JobTag(*pair)) else pair for pair in pairs]
                if kept != pairs:
                    CeleryTask.objects.filter(id=id).update(later_tags=json.dumps(kept))
        if not rows:
            return
        after = rows[-1][0]
