"""Validating an action's arguments: the jobs that it applies to, and its spread."""

from collections.abc import Iterable, Mapping
from datetime import timedelta

from jobs.core.actions import Action, Seen
from jobs.core.query import JobQuery
from jobs.monitor.listing import checked_id
from jobs.operations.values import ActionRefused

MAX_SPREAD = timedelta(days=7)

Target = JobQuery | Iterable[int]


def checked_target(
    target: Target, attempts: Mapping[int, int] | None, *, everything: bool
) -> JobQuery | dict[int, Seen]:
    """The query, or each id once and in rising order, with the attempt number seen for it."""
    if isinstance(target, JobQuery):
        if attempts:
            raise TypeError("attempts goes with a list of ids, not with a query.")
        if target.is_empty and everything is not True:
            raise ActionRefused("An empty query matches every job. Pass everything=True for that.")
        return target
    if isinstance(target, str | bytes | Mapping) or not isinstance(target, Iterable):
        raise TypeError(f"Expected a JobQuery or a list of ids, not {type(target).__name__}.")
    # Keys that came through JSON are strings, and would silently match no job.
    seen = {checked_id(id): number for id, number in (attempts or {}).items()}
    if not all(type(number) is int for number in seen.values()):
        raise TypeError("attempts maps each job's id to an integer.")
    return {id: Seen(attempts=seen.get(id)) for id in sorted(set(map(checked_id, target)))}


def checked_spread(action: Action, spread: timedelta) -> timedelta:
    if not isinstance(spread, timedelta):
        raise TypeError(f"spread must be a timedelta, not {type(spread).__name__}.")
    if not timedelta(0) <= spread <= MAX_SPREAD:
        raise ActionRefused(f"The spread must be between zero and {MAX_SPREAD.days} days.")
    if spread and action is not Action.REQUEUE:
        raise ActionRefused("Only a requeue can be spread.")
    return spread
