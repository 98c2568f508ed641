"""Counts of jobs: in all, per value of a key, and for the whole sidebar."""

from jobs.db import reading
from jobs.monitor.selection.bitmaps import select
from jobs.monitor.selection.plain import PlainSelection, ranked
from jobs.monitor.selection.querysets import checked_facet_key, checked_limit, checked_query
from jobs.monitor.snapshots import Dimension, FacetGroup, Sidebar, TagFacet
from jobs.query import Counts, JobQuery

MAX_SIDEBAR_KEYS = 20
# Any key that no more jobs than this have is listed, identifier or not.
ALWAYS_LISTED = 1000
COLUMNS: tuple[Dimension, ...] = ("state", "queue", "wire_name", "error_type")


def count_jobs(query: JobQuery | None = None) -> int:
    with reading.snapshot():
        return select(checked_query(query)).count()


def get_tag_facet(
    key: str, query: JobQuery | None = None, *, limit: int | None = None
) -> list[TagFacet]:
    """Jobs per value of ``key``, or per label for ``""``: most common first, ties by code point."""
    key, limit = checked_facet_key(key), None if limit is None else checked_limit(limit)
    with reading.snapshot():
        return select(checked_query(query)).top_values(key, limit)[0]


def get_field_facet(dimension: Dimension, query: JobQuery | None = None) -> list[TagFacet]:
    """Jobs per state, phase, queue, wire name or error type, ordered as a tag facet is."""
    if dimension != "phase" and dimension not in COLUMNS:
        raise ValueError(f"dimension must be phase or one of {', '.join(COLUMNS)}.")
    with reading.snapshot():
        return ranked(select(checked_query(query)).by_field(dimension))


def get_sidebar(query: JobQuery | None = None, *, top: int = 6) -> Sidebar:
    """Every facet within the query. States and phases are whole; the rest are cut at ``top``."""
    top = checked_limit(top, "top")
    with reading.snapshot():
        jobs = select(checked_query(query))
        states = jobs.by_field("state")
        labels, all_labels = jobs.top_values("", top)
        keys = ranked(jobs.by_key())
        groups = [
            _field_group("state", states, None),
            _field_group("phase", jobs.by_field("phase"), None),
            *(_field_group(name, jobs.by_field(name), top) for name in COLUMNS[1:]),
            FacetGroup("label", None, labels, all_labels - len(labels)),
            *(_key_group(jobs, key.value, key.count, top) for key in keys[:MAX_SIDEBAR_KEYS]),
        ]
    return Sidebar(
        total=sum(states.values()),
        groups=[group for group in groups if group.values or group.more or group.jobs],
        more_keys=len(keys[MAX_SIDEBAR_KEYS:]),
    )


def _field_group(dimension: Dimension, counts: Counts, top: int | None) -> FacetGroup:
    values = ranked(counts, top)
    return FacetGroup(dimension, None, values, len(counts) - len(values))


def _key_group(jobs: PlainSelection, key: str, having: int, top: int) -> FacetGroup:
    if key not in jobs.identifiers or having <= ALWAYS_LISTED:
        values, distinct = jobs.top_values(key, top)
        if not _is_identifier(distinct, having):
            return FacetGroup("tag", key, values, distinct - len(values), having)
    return FacetGroup("tag", key, [], 0, having, identifier=True)


def _is_identifier(values: int, jobs: int) -> bool:
    return values > ALWAYS_LISTED and values > jobs / 2
