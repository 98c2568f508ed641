"""The tags that dead letters have more often than comparable jobs that succeeded."""

import math
from collections.abc import Collection
from dataclasses import replace
from datetime import timedelta

from jobs.core.field_types import Kind
from jobs.core.query import MAX_TAG_PREDICATES, JobQuery, Span
from jobs.core.states import JobState
from jobs.core.tags import JobTag, JobTagPredicate
from jobs.db import reading
from jobs.monitor.selection import select
from jobs.monitor.selection.protocol import Groups
from jobs.monitor.selection.querysets import checked_limit
from jobs.monitor.significance import Stratum, assess
from jobs.monitor.triage.dead_letters import common_keys, dead_letters_of, is_filtered_on
from jobs.monitor.values import Suspect as Suspect

FEWEST_JOBS = 3
SMALLEST_SHARE = 0.02
ENOUGH_COMPARABLE = 500
# On each side of the dead letters' period: nothing, then from an hour to about two years.
MARGINS = (timedelta(0), *(timedelta(hours=4**step) for step in range(8)))
SECOND = timedelta(seconds=1)


def get_suspects(query: JobQuery | None = None, *, limit: int = 5) -> list[Suspect]:
    """The tags that stand out among the query's dead letters, strongest evidence first."""
    limit = checked_limit(limit)
    if (narrowed := dead_letters_of(query)) is None:
        return []
    with reading.snapshot():
        dead_letters = select(narrowed)
        total = dead_letters.count()
        fewest = max(FEWEST_JOBS, math.ceil(total * SMALLEST_SHARE))
        candidates = {
            JobTag(key or None, value): count
            for key in common_keys(dead_letters)
            for value, count in dead_letters.by_value(key).items()
            if count >= fewest and not is_filtered_on(narrowed, key, value)
        }
        if not candidates:
            return []
        dead = dead_letters.grouped("wire_name")
        comparable, others = _comparable(narrowed, dead_letters.time_span("finished"), dead.sizes)
        types = sorted(dead.sizes.keys() & others.sizes.keys())
        ranked = []
        for tag, count in candidates.items():
            share = count / total
            strata = [
                Stratum(dead.sizes[t], others.sizes[t], dead.tagged(t, tag), others.tagged(t, tag))
                for t in types
            ]
            if evidence := assess(strata, share):
                only_on_failures = not evidence.baseline and not _key_is_on(tag, comparable, types)
                suspect = Suspect(tag, count, share, evidence.baseline, only_on_failures)
                ranked.append(
                    ((only_on_failures, -evidence.strength, tag.key or "", tag.value), suspect)
                )
    return [suspect for _, suspect in sorted(ranked, key=lambda pair: pair[0])[:limit]]


def _comparable(
    dead: JobQuery, span: Span | None, types: Collection[str]
) -> tuple[JobQuery, Groups]:
    """The query and counts of jobs that pass the same filters and succeeded within ``span``.

    A burst leaves few such jobs, so the period grows on both sides until it holds enough of
    these ``types``.
    """
    # A filter on what changes with the state, such as the error type, would exclude successes.
    kept = {
        each.name: value
        for each, value in dead.filters.items()
        if each.field.is_column and not each.field.changes_with_state
        if each.field.kind is not Kind.DURATION
    }
    ever = JobQuery(
        **kept,
        state=JobState.SUCCEEDED,
        tag_predicates=dead.tag_predicates,
        excluded_tags=dead.excluded_tags,
    )
    if span:
        # The index answers for whole seconds without asking the table.
        since, until = span[0].replace(microsecond=0), span[1].replace(microsecond=0) + SECOND
        for margin in MARGINS:
            period = replace(ever, finished_since=since - margin, finished_until=until + margin)
            found = select(period).grouped("wire_name")
            if sum(found.sizes.get(name, 0) for name in types) >= ENOUGH_COMPARABLE:
                return period, found
    return ever, select(ever).grouped("wire_name")


def _key_is_on(tag: JobTag, query: JobQuery, types: Collection[str]) -> bool:
    """Whether any job of the query and these types has the tag's key."""
    if tag.key is None:
        return False
    if len(query.predicates) == MAX_TAG_PREDICATES:
        # There is no room for one more predicate, so the tag is not marked.
        return True
    keyed = query.with_predicate(JobTagPredicate.has_key(tag.key))
    return any(name in types for name in select(keyed).by_field("wire_name"))
