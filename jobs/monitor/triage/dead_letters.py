"""What failure groups and suspects share: the dead letters of a query, and the tags to look at."""

from jobs.core.query import JobQuery
from jobs.core.states import JobState
from jobs.monitor.selection.protocol import Selection, ranked
from jobs.monitor.selection.querysets import checked_query

MAX_KEYS = 50


def dead_letters_of(query: JobQuery | None) -> JobQuery | None:
    """The query narrowed to dead letters, or ``None`` if it asks for another state."""
    query = checked_query(query)
    if query.state not in (None, JobState.DEAD_LETTERED):
        return None
    return query.dead_letters()


def common_keys(jobs: Selection) -> list[str]:
    """``""`` for labels, then the most common keys. Identifier keys are left out."""
    common = (facet.value for facet in ranked(jobs.by_key(), MAX_KEYS))
    return [key for key in ("", *common) if not jobs.is_identifier(key)]


def is_filtered_on(query: JobQuery, key: str, value: str) -> bool:
    """Whether the query requires this tag, which every selected job therefore has."""
    return any((each.key or "", each.value) == (key, value) for each in query.tag_predicates)
