"""Requeue, cancel, run now and erase, each complete when the call returns."""

from collections import Counter
from collections.abc import Mapping
from datetime import timedelta

from jobs import db
from jobs.core.actions import Action, Seen
from jobs.operations import audit, bulk, moving, preparing
from jobs.operations.targets import Target, checked_spread, checked_target
from jobs.operations.values import (
    UNNAMED,
    ActionResult,
    Actor,
    BulkAction,
    BulkStatus,
    actor_name,
    checked_reason,
)


def requeue(
    target: Target,
    *,
    actor: Actor = UNNAMED,
    reason: str = "",
    everything: bool = False,
    attempts: Mapping[int, int] | None = None,
    spread: timedelta = timedelta(0),
) -> ActionResult:
    """Give dead letters and cancelled jobs a fresh budget; succeeded ones too, but only by id.

    ``attempts`` holds the attempt numbers that the caller saw: a job that has run since is skipped.
    """
    return _act(Action.REQUEUE, target, actor, reason, everything, attempts, spread)


def cancel(
    target: Target,
    *,
    actor: Actor = UNNAMED,
    reason: str = "",
    everything: bool = False,
    attempts: Mapping[int, int] | None = None,
) -> ActionResult:
    """Cancel scheduled jobs, dismiss dead letters, and ask running jobs to stop."""
    return _act(Action.CANCEL, target, actor, reason, everything, attempts)


def run_now(
    target: Target,
    *,
    actor: Actor = UNNAMED,
    reason: str = "",
    everything: bool = False,
    attempts: Mapping[int, int] | None = None,
) -> ActionResult:
    """Make scheduled jobs due."""
    return _act(Action.RUN_NOW, target, actor, reason, everything, attempts)


def erase(
    target: Target, *, actor: Actor = UNNAMED, reason: str = "", everything: bool = False
) -> ActionResult:
    """Delete jobs in any state, with all that is stored of them. It cannot be undone."""
    return _act(Action.ERASE, target, actor, reason, everything, None)


def result_of(action: BulkAction) -> ActionResult:
    problems = Counter(action.problems) + Counter(action.left_out)
    return ActionResult(action.moved, problems.total(), dict(problems))


def _act(
    action: Action,
    target: Target,
    actor: Actor,
    reason: str,
    everything: bool,
    attempts: Mapping[int, int] | None,
    spread: timedelta = timedelta(0),
) -> ActionResult:
    chosen = checked_target(target, attempts, everything=everything)
    name, reason, spread = actor_name(actor), checked_reason(reason), checked_spread(action, spread)
    if isinstance(chosen, dict) and len(chosen) <= 1 and action is not Action.ERASE:
        if not chosen:
            return ActionResult()
        result = act_on_one(action, *chosen.popitem(), actor=name, reason=reason)
        return ActionResult(len(result.moved), len(result.skipped), dict(result.problems))
    prepared = preparing.prepare(action, chosen, name)
    if not prepared.total:
        preparing.discard(prepared.id)
        return ActionResult(0, sum(prepared.left_out.values()), prepared.left_out)
    progress = bulk.confirm_action(prepared.id, actor=name, reason=reason, spread=spread)
    while progress.status is BulkStatus.RUNNING:
        progress = bulk.step(progress.id, wait=True)
    return result_of(progress)


def act_on_one(
    action: Action, id: int, seen: Seen, *, actor: Actor, reason: str
) -> moving.BatchResult:
    """One transaction, so that a job which starts at this instant is still asked to stop."""
    name, reason = actor_name(actor), checked_reason(reason)
    with db.writing():
        result = moving.move(action, {id: seen}, {}, wait=True)
        if result.moved:
            asked = result.asked_to_stop
            audit.add_entry(action.value, name, [id], reason=reason, moved=1, asked_to_stop=asked)
    return result
