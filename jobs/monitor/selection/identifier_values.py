"""An identifier's values among a set of jobs. They have no bitmaps, so these read the table."""

from collections.abc import Iterator

from django.db.models import Q
from pyroaring import BitMap64

from jobs.core.query import Counts
from jobs.db import sql
from jobs.models import Tag
from jobs.monitor.selection.querysets import with_prefix

SCAN_PAGE = 500


def count_all(key: str, ids: BitMap64) -> Counts:
    """Jobs per value. It reads the tags job by job, which suits only a few jobs."""
    # coalesce() also stops both databases from using the index on key, which is slower here.
    return dict(
        sql.fetch_unscoped(
            f"""SELECT value, count(*) FROM backwave_tag WHERE coalesce(key, '') = %s
            AND {sql.among_ids("job_id", ids)} GROUP BY value""",
            [key],
        )
    )


def count_first(key: str, prefix: str, ids: BitMap64, limit: int) -> Counts:
    """Jobs per value, for the first values that have the prefix. It suits many jobs."""
    counts: Counts = {}
    for value, job_id in _scan(key, prefix, ids.min(), ids.max()):
        if job_id in ids:
            if value not in counts and len(counts) == limit:
                break
            counts[value] = counts.get(value, 0) + 1
    return counts


def _scan(key: str, prefix: str, first_id: int, last_id: int) -> Iterator[tuple[str, int]]:
    """The key's rows in the order of its index, in growing pages."""
    tags = with_prefix(Tag.objects.filter(key=key or None), prefix)
    near = tags.filter(job_id__gte=first_id, job_id__lte=last_id)
    rows = near.order_by("value", "job_id").values_list("value", "job_id")
    size, page = SCAN_PAGE, list(rows[:SCAN_PAGE])
    while len(page) == size:
        yield from page
        (value, job_id), size = page[-1], min(size * 4, 50_000)
        later = rows.filter(Q(value__gt=value) | Q(job_id__gt=job_id), value__gte=value)
        page = list(later[:size])
    yield from page
