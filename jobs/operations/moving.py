"""One action on one batch of jobs, inside the caller's write transaction."""

import logging
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache

from jobs import db
from jobs.core.actions import Action, Seen, state_refusal
from jobs.core.scope import unscoped
from jobs.core.states import Engine, JobState
from jobs.monitor.listing import get_jobs
from jobs.operations.engines import EngineUnavailable, engine_refusal, registered
from jobs.operations.rules import CHANGED, GONE, KEY_TAKEN, REPLACED, find_replaced
from jobs.operations.values import ActionRefused
from jobs.store import actions, settling
from jobs.store.erase import erase

logger = logging.getLogger("jobs.operations")

SIZE = 500
# How long a batch may keep its locks while it waits on another engine's broker.
ENGINE_SECONDS = 0.25


@dataclass(slots=True)
class BatchResult:
    moved: list[int] = field(default_factory=list)
    skipped: dict[int, str] = field(default_factory=dict)
    asked_to_stop: int = 0
    """Of the moved jobs, those that were running."""

    @property
    def problems(self) -> Counter[str]:
        return Counter(self.skipped.values())

    @property
    def settled(self) -> list[int]:
        return [*self.moved, *self.skipped]


def skip_reason(
    action: Action, job: actions.JobStatus | None, seen: Seen, now: datetime
) -> str | None:
    if job is None:
        return GONE
    if action is not Action.ERASE and not seen.matches(job):
        return CHANGED
    return state_refusal(action, job, now)


def move(
    action: Action, chosen: Mapping[int, Seen], delays: Mapping[int, timedelta], *, wait: bool
) -> BatchResult:
    """Move or skip the chosen jobs. One whose row or unique key is locked is left for later.

    With ``wait``, a lone job is waited for.
    """
    # Waiting for one lock while holding others could deadlock with a worker's batch of outcomes.
    jobs = actions.lock(chosen, wait=False)
    if wait and not jobs:
        jobs = actions.lock([min(chosen)], wait=True)
    busy = actions.read(chosen.keys() - jobs.keys())
    free = {id: seen for id, seen in chosen.items() if id not in busy}
    return _move_locked(action, free, jobs, delays, wait=wait and len(chosen) == 1)


@unscoped()
def _move_locked(
    action: Action,
    chosen: Mapping[int, Seen],
    jobs: Mapping[int, actions.JobStatus],
    delays: Mapping[int, timedelta],
    *,
    wait: bool,
) -> BatchResult:
    """A job outside the scope is not among ``jobs``, and so counts as gone."""
    result, now = BatchResult(), db.now()
    ours, other_engines, is_erasure = {}, {}, action is Action.ERASE
    for id, seen in chosen.items():
        if problem := skip_reason(action, jobs.get(id), seen, now):
            result.skipped[id] = problem
        elif jobs[id].engine == Engine.BACKWAVE or (is_erasure and jobs[id].finished_at):
            ours[id] = now + delays.get(id, timedelta(0))
        else:
            other_engines[id] = now + delays.get(id, timedelta(0))
    batches = {batch for id in ours if (batch := jobs[id].batch_id)}
    if action is Action.REQUEUE:
        # A callback that is due must not be missed because a member is unfinished again.
        settling.settle(settling.lock(batches))
        result.skipped |= dict.fromkeys(find_replaced(ours), REPLACED)
        taken, busy_keys = actions.take_unique_keys(ours.keys() - result.skipped.keys(), wait=wait)
        result.skipped |= dict.fromkeys(taken, KEY_TAKEN)
        for id in busy_keys:
            _say_that_it_waits(id)
        ours = {
            id: at for id, at in ours.items() if id not in result.skipped and id not in busy_keys
        }
        actions.requeue(ours)
    elif action is Action.CANCEL:
        actions.cancel(ours, now)
    elif action is Action.RUN_NOW:
        actions.run_now(ours, now)
    if action in (Action.REQUEUE, Action.CANCEL):
        settling.settle(settling.lock(batches))
    result.moved += ours
    _apply_through_engines(action, other_engines, result)
    if is_erasure:
        erase([jobs[id] for id in result.moved])
    result.asked_to_stop = sum(jobs[id].state == JobState.RUNNING for id in result.moved)
    return result


@lru_cache(maxsize=SIZE)  # So it is said once.
def _say_that_it_waits(id: int) -> None:
    logger.warning("The requeue of job %s waits: an open transaction holds its unique key.", id)


def _apply_through_engines(
    action: Action, due: Mapping[int, datetime], result: BatchResult
) -> None:
    jobs = get_jobs(list(due))
    deadline = time.monotonic() + ENGINE_SECONDS
    unavailable: dict[Engine, str] = {}
    for job in reversed(jobs):
        if job.engine in unavailable:
            result.skipped[job.id] = unavailable[job.engine]
            continue
        try:
            with db.writing():
                if problem := engine_refusal(action, job):
                    raise ActionRefused(problem)
                registered[job.engine].apply(action, job, due[job.id])
        except EngineUnavailable as error:
            result.skipped[job.id] = unavailable[job.engine] = str(error)
        except ActionRefused as error:
            result.skipped[job.id] = str(error)
        except Exception as error:
            # One faulty job must not stall the rest for ever. The error's text may quote a payload.
            problem = f"The {job.engine.title()} integration raised {type(error).__name__}."
            logger.error("Job %s was skipped by %s. %s", job.id, action, problem)
            result.skipped[job.id] = problem
        else:
            result.moved.append(job.id)
        if not unavailable and time.monotonic() > deadline:
            return
