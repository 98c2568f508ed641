from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

from django.conf import settings
from django.test import override_settings

from jobs import JobQuery, JobState, monitor
from jobs.db import sql
from jobs.index import cache, maintenance
from jobs.index.reader import current_reader
from jobs.monitor.triage.top_tags import get_top_tags


def index_answers():
    with monitor.snapshot():
        return current_reader() is not None


@contextmanager
def plain_sql():
    """Reads ignore the index, which stays in place."""
    with override_settings(BACKWAVE=settings.BACKWAVE | {"FACET_INDEX": False}):
        assert not index_answers()
        yield


class Reader:
    """Another process's copy of the bitmaps, which changes only when that process reads."""

    def __init__(self):
        self.cache = cache.ProcessCache()

    def reading(self):
        return mock.patch.object(cache, "_cache", self.cache)


def all_top_tags(query=None, limit=3):
    """By fingerprint, as triage shows them."""
    dead = replace(query or JobQuery(), state=JobState.DEAD_LETTERED)
    fingerprints = [failure.fingerprint for failure in monitor.list_failures(dead, limit=1000)]
    return get_top_tags(dead, fingerprints, limit)


def fold():
    maintenance.catch_up()
    assert not log_rows()


def log_rows():
    return sql.fetch("SELECT count(*) FROM backwave_index_log")[0][0]


def shrink_index(patch):
    """A few jobs then cross blocks and pages, and a few values make a key an identifier."""
    for name, value in {
        "index.terms.BLOCK_SIZE": 4,
        "index.segments.SEGMENT_BLOCKS": 2,
        "index.cached_groups.PAGE": 100,
        "index.folding.MANY_VALUES": 4,
        "index.folding.LOG_ROWS_PER_FOLD": 40,
        "monitor.selection.bitmaps.FEW_JOBS": 2,
        "monitor.selection.identifier_values.SCAN_PAGE": 2,
        "index.maintenance.SQLITE_PAUSE": 0,
        "monitor.selection.protocol.QUICK_TO_RANK": 10,
        "monitor.breakdown.FEW_VALUES": 1,
        "monitor.selection.newest.WINDOW": 2,
        "monitor.selection.plain.MANY_VALUES": 4,
        "monitor.selection.plain.RARE": 3,
    }.items():
        patch.setattr(f"jobs.{name}", value)
