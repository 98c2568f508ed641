"""Erasing tags that wait, in a stored Celery message, for the rest of its chain."""

import json

from jobs import db
from jobs.core.tags import JobTag
from jobs.models import CeleryTask
from jobs.operations.redaction import Eraser

BATCH = 1000


def erase_later_tags(eraser: Eraser) -> int:
    """So that no requeue hands them to a later task. No view or alert changes."""
    waiting = CeleryTask.objects.exclude(later_tags=None).order_by("id")
    after, matches = 0, eraser.target.covers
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
            return 0
        after = rows[-1][0]
