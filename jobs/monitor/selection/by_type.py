"""One query's jobs, counted per job type and tag: in plain SQL, or from the facet index."""

from collections.abc import Collection

from django.db.models import Count, Q
from django.utils.functional import cached_property
from pyroaring import BitMap64

from jobs.monitor.selection.bitmaps import IndexedSelection
from jobs.monitor.selection.plain import PlainSelection
from jobs.monitor.selection.querysets import tags_within
from jobs.query import Counts
from jobs.tags import JobTag


def by_type(jobs: PlainSelection, types: Collection[str], tags: Collection[JobTag]) -> "ByType":
    """Counts for these wire names and tags only."""
    indexed = isinstance(jobs, IndexedSelection)
    return (IndexedByType if indexed else ByType)(jobs, types, tags)


class ByType:
    def __init__(self, jobs: PlainSelection, types: Collection[str], tags: Collection[JobTag]):
        self.jobs = jobs
        self._types = types
        self._tags = tags

    def likewise(self, jobs: PlainSelection) -> "ByType":
        return by_type(jobs, self._types, self._tags)

    @cached_property
    def sizes(self) -> Counts:
        """Jobs per type, in the order given, for the types that have any."""
        sizes = self.jobs.by_field("wire_name")
        return {name: sizes[name] for name in self._types if name in sizes}

    def tagged(self, wire_name: str, tag: JobTag) -> int:
        return self._table.get((wire_name, tag.key, tag.value), 0)

    @cached_property
    def _table(self) -> dict[tuple[str, str | None, str], int]:
        wanted = Q()
        for key in {tag.key for tag in self._tags}:
            wanted |= Q(key=key, value__in=[tag.value for tag in self._tags if tag.key == key])
        tags = tags_within(self.jobs.query).filter(wanted)
        rows = tags.values_list("job__wire_name", "key", "value").annotate(Count("id"))
        return {(wire_name, key, value): count for wire_name, key, value, count in rows}


class IndexedByType(ByType):
    """Counts only what is asked for, since most tags are cleared after a few types."""

    jobs: IndexedSelection

    @cached_property
    def sizes(self) -> Counts:
        return {name: len(ids) for name, ids in self._members.items() if ids}

    def tagged(self, wire_name: str, tag: JobTag) -> int:
        having = self.jobs.reader.having("tag", tag.value, tag.key or "")
        return self._members[wire_name].intersection_cardinality(having)

    @cached_property
    def _members(self) -> dict[str, BitMap64]:
        reader, ids = self.jobs.reader, self.jobs.ids
        return {name: ids & reader.having("wire_name", name) for name in self._types}
