"""The tags that each job type's slowest jobs have more often than its other jobs."""

import math
from collections.abc import Iterator
from dataclasses import fields

from jobs.core.query import Counts, JobQuery
from jobs.core.tags import JobTag
from jobs.db import reading
from jobs.monitor.selection import select
from jobs.monitor.selection.protocol import Groups, Selection, ranked
from jobs.monitor.selection.querysets import SlowQuery, checked_limit, checked_query, with_timings
from jobs.monitor.significance import Stratum, assess
from jobs.monitor.triage.dead_letters import common_keys
from jobs.monitor.triage.suspects import FEWEST_JOBS, SMALLEST_SHARE
from jobs.monitor.values import Suspect

MAX_TYPES = 100
# A type's slowest jobs are a tenth of them. In a small type they are up to half, to reach this
# many: fewer could hardly show anything.
ENOUGH_SLOW = 100
# More values than this cannot each have SMALLEST_SHARE, unless jobs have several of one key.
MAX_CANDIDATES = 50

Candidate = tuple[JobTag, str | None]
"""A tag, and the wire name to test it in: ``None`` for all types together."""


def get_slow_suspects(query: JobQuery | None = None, *, limit: int = 5) -> list[Suspect]:
    """The tags that stand out among the query's slowest jobs, strongest evidence first.

    Each tag is tested in every job type and in all together, and named where it stands out most.
    """
    limit, query = checked_limit(limit), with_timings(checked_query(query))
    with reading.snapshot():
        jobs = select(query)
        if not (slow_from := _thresholds(jobs)):
            return []
        given = {field.name: getattr(query, field.name) for field in fields(JobQuery)}
        slow = select(SlowQuery(**given, slow_from=tuple(slow_from.items())))
        cases, every = slow.grouped("wire_name"), jobs.grouped("wire_name")
        candidates = _candidates(slow, cases, common_keys(jobs))
        tested = [_test(*candidate, cases, every, slow_from) for candidate in candidates]
    best: dict[JobTag, Suspect] = {}
    for _, suspect in sorted(filter(None, tested), key=_order):
        best.setdefault(suspect.tag, suspect)
    return list(best.values())[:limit]


def _thresholds(jobs: Selection) -> Counts:
    """By wire name, the least run time of its slowest jobs. Equal times are never split."""
    types = jobs.timed(("wire_name", ""))
    ranks = {}
    for each in ranked(types.sizes, MAX_TYPES):
        slow = max(each.count // 10, min(ENOUGH_SLOW, each.count // 2))
        if slow >= FEWEST_JOBS:
            ranks[each.value] = [1, each.count - slow, each.count - slow // 2]
    thresholds = {}
    for name, (shortest, border, middle) in types.at_ranks("run_ms", ranks).items():
        # If most of the slowest tie with the others' slowest, all that tie count as slow.
        thresholds[name] = border if shortest < border == middle else border + 1
    return thresholds


def _candidates(slow: Selection, types: Groups, keys: list[str]) -> Iterator[Candidate]:
    def fewest(jobs: int) -> int:
        return max(FEWEST_JOBS, math.ceil(jobs * SMALLEST_SHARE))

    sizes = types.sizes
    for key in keys:
        for name, size in sizes.items():
            for _, value in types.top_values(name, key, MAX_CANDIDATES, fewest(size), _keep_all):
                yield JobTag(key or None, value), name
        if len(sizes) > 1:
            least = fewest(sum(sizes.values()))
            common = (value for value, count in slow.by_value(key).items() if count >= least)
            yield from ((JobTag(key or None, value), None) for value in common)


def _keep_all(value: str, count: int) -> bool:
    return True


def _test(
    tag: JobTag, wire_name: str | None, cases: Groups, every: Groups, slow_from: Counts
) -> tuple[float, Suspect] | None:
    strata = [
        Stratum(slow, others, tagged := cases.tagged(name, tag), every.tagged(name, tag) - tagged)
        for name, slow in sorted(cases.sizes.items())
        if wire_name in (None, name) and (others := every.sizes.get(name, 0) - slow) > 0
    ]
    if not strata:
        return None
    count = sum(stratum.cases_tagged for stratum in strata)
    share = count / sum(stratum.cases for stratum in strata)
    # Half of the allowance for false alarms goes to the single types, by their jobs.
    tested_jobs = sum(every.sizes.get(name, 0) for name in slow_from)
    weight = sum(stratum.jobs for stratum in strata) / tested_jobs / 2
    if not (evidence := assess(strata, share, weight)):
        return None
    min_run_ms = slow_from[wire_name] if wire_name else None
    suspect = Suspect(tag, count, share, evidence.baseline, False, wire_name, min_run_ms)
    return evidence.strength, suspect


def _order(tested: tuple[float, Suspect]) -> tuple[float, str, str, bool]:
    strength, suspect = tested
    return -strength, suspect.tag.key or "", suspect.tag.value, suspect.wire_name is None
