"""The tags that dead letters have more often than comparable jobs that succeeded."""

import math
from dataclasses import dataclass, replace
from datetime import timedelta

from jobs.db import reading
from jobs.monitor.selection.bitmaps import select
from jobs.monitor.selection.by_type import ByType, by_type
from jobs.monitor.selection.dead_letters import dead_letters_of, open_dead_letters
from jobs.monitor.selection.querysets import checked_limit
from jobs.monitor.triage.significance import Stratum, smallest_excess, weigh
from jobs.query import MAX_TAG_PREDICATES, JobQuery, JobState, Span
from jobs.tags import JobTag, JobTagPredicate

FEWEST_DEAD_LETTERS = 3
SMALLEST_SHARE = 0.02
ENOUGH_COMPARABLE = 500
# On each side of the dead letters' period: nothing, then from an hour to about two years.
MARGINS = (timedelta(0), *(timedelta(hours=4**step) for step in range(8)))
SECOND = timedelta(seconds=1)


@dataclass(frozen=True, slots=True)
class Suspect:
    tag: JobTag
    count: int
    """How many of the dead letters in view have the tag."""
    share: float
    """The same, as a fraction of them."""
    baseline: float
    """Its share of comparable jobs, with each job type weighted as among the dead letters."""
    only_on_failures: bool
    """No comparable job has this label, or this key: failing may be what adds it."""


def get_suspects(query: JobQuery | None = None, *, limit: int = 5) -> list[Suspect]:
    """The tags that stand out among the query's dead letters, strongest evidence first."""
    limit = checked_limit(limit)
    if (narrowed := dead_letters_of(query)) is None:
        return []
    with reading.snapshot():
        letters = open_dead_letters(narrowed)
        per_type = letters.jobs.by_field("wire_name")
        total = sum(per_type.values())
        fewest = max(FEWEST_DEAD_LETTERS, math.ceil(total * SMALLEST_SHARE))
        candidates = {
            JobTag(key or None, value): count
            for key in letters.keys
            for value, count in letters.jobs.by_value(key).items()
            if count >= fewest and not letters.is_filtered_on(key, value)
        }
        if not candidates:
            return []
        types = sorted(per_type, key=lambda name: (-per_type[name], name))
        dead = by_type(letters.jobs, types, candidates)
        others = _comparable(dead, letters.jobs.time_span("finished"))

        ranked = []
        for tag, count in candidates.items():
            share = count / total
            if _is_cleared(tag, share, dead, others):
                continue
            strata = [
                Stratum(per_type[name], size, dead.tagged(name, tag), others.tagged(name, tag))
                for name, size in others.sizes.items()
            ]
            if evidence := weigh(strata, share):
                marker = not evidence.baseline and not _key_is_on(tag, others)
                suspect = Suspect(tag, count, share, evidence.baseline, marker)
                ranked.append(((marker, -evidence.strength, tag.key or "", tag.value), suspect))
    return [suspect for _, suspect in sorted(ranked, key=lambda pair: pair[0])[:limit]]


def _comparable(dead: ByType, span: Span | None) -> ByType:
    """Jobs that pass the same filters and succeeded while the dead letters died.

    A burst leaves few such jobs, so the period grows on both sides until it holds enough.
    """
    query = dead.jobs.query
    ever = JobQuery(
        state=JobState.SUCCEEDED,
        queue=query.queue,
        wire_name=query.wire_name,
        tag_predicates=query.tag_predicates,
    )
    if span:
        # The index answers for whole seconds without asking the table.
        since, until = span[0].replace(microsecond=0), span[1].replace(microsecond=0) + SECOND
        for margin in MARGINS:
            period = replace(ever, finished_since=since - margin, finished_until=until + margin)
            found = dead.likewise(select(period))
            if sum(found.sizes.values()) >= ENOUGH_COMPARABLE:
                return found
    return dead.likewise(select(ever))


def _is_cleared(tag: JobTag, share: float, dead: ByType, others: ByType) -> bool:
    """Whether the first few types already raise the baseline too far. This only saves time."""
    compared = sum(dead.sizes.get(name, 0) for name in others.sizes)
    baseline = 0.0
    for name, size in others.sizes.items():
        if dead.tagged(name, tag):
            baseline += dead.sizes.get(name, 0) * others.tagged(name, tag) / size / (compared or 1)
            if share - baseline < smallest_excess(baseline):
                return True
    return False


def _key_is_on(tag: JobTag, others: ByType) -> bool:
    query = others.jobs.query
    if tag.key is None:
        return False
    if len(query.tag_predicates) == MAX_TAG_PREDICATES:
        # There is no room for one more predicate, so the tag is not marked.
        return True
    keyed = query.with_predicate(JobTagPredicate.has_key(tag.key))
    return bool(others.likewise(select(keyed)).sizes)
