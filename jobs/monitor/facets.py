"""Counts of jobs: in all, per value of a key, and for the whole sidebar."""

from jobs.core.field_types import Field
from jobs.core.fields import FACETS
from jobs.core.query import Counts, JobQuery
from jobs.db import reading
from jobs.monitor.selection import select
from jobs.monitor.selection.protocol import Selection, ranked
from jobs.monitor.selection.querysets import checked_facet_key, checked_limit, checked_query
from jobs.monitor.values import Dimension, FacetGroup, Sidebar, TagFacet

MAX_SIDEBAR_KEYS = 20
# A key on at most this many jobs has its values listed, even if it is an identifier.
ALWAYS_LISTED = 1000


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
    """Jobs per value of a field, such as state or queue, ordered as a tag facet is."""
    if dimension not in list(FACETS):
        raise ValueError(f"dimension must be one of {', '.join(FACETS)}.")
    with reading.snapshot():
        return ranked(select(checked_query(query)).by_field(dimension))


def get_sidebar(query: JobQuery | None = None, *, top: int = 6) -> Sidebar:
    """Every facet within the query. Each lists ``top`` values, or all of its fixed choices."""
    top = checked_limit(top, "top")
    with reading.snapshot():
        jobs = select(checked_query(query))
        counts = {name: jobs.by_field(name) for name in FACETS}
        labels, all_labels = jobs.top_values("", top)
        per_key = jobs.by_key()
        keys = ranked(per_key, MAX_SIDEBAR_KEYS)
        groups = [
            *(
                _field_group(field, counts[name], top)
                for name, field in FACETS.items()
                if not _is_hidden(field, counts[name], jobs.query)
            ),
            FacetGroup("label", None, labels, all_labels - len(labels)),
            *(_key_group(jobs, key.value, key.count, top) for key in keys),
        ]
    return Sidebar(
        total=sum(counts["state"].values()),
        groups=[group for group in groups if group.values or group.more or group.jobs],
        more_keys=len(per_key) - len(keys),
    )


def _is_hidden(field: Field, counts: Counts, query: JobQuery) -> bool:
    return field.hide_single_value and len(counts) < 2 and getattr(query, field.name) is None


def _field_group(field: Field, counts: Counts, top: int) -> FacetGroup:
    values = ranked(counts, None if field.choices else top)
    return FacetGroup(field.name, None, values, len(counts) - len(values))


def _key_group(jobs: Selection, key: str, key_jobs: int, top: int) -> FacetGroup:
    if key in jobs.identifiers and key_jobs > ALWAYS_LISTED and not jobs.is_quick_to_rank(key):
        return FacetGroup("tag", key, [], 0, key_jobs, identifier=True)
    values, distinct = jobs.top_values(key, top)
    identifier = _is_identifier(distinct, key_jobs)
    if identifier and not jobs.is_quick_to_rank(key):
        return FacetGroup("tag", key, [], 0, key_jobs, identifier)
    return FacetGroup("tag", key, values, distinct - len(values), key_jobs, identifier)


def _is_identifier(values: int, jobs: int) -> bool:
    return values > ALWAYS_LISTED and values > jobs / 2
