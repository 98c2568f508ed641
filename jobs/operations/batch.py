"""One action on one batch of jobs, inside the caller's write transaction."""

import logging
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from jobs import db
from jobs.lifecycle import Action, state_refusal
from jobs.monitor.listing import get_jobs
from jobs.operations.engines import EngineUnavailable, engine_refusal, registered
from jobs.operations.rules import CHANGED, GONE
from jobs.operations.values import ActionRefused
from jobs.query import Engine
from jobs.store import actions

logger = logging.getLogger("jobs.operations")

SIZE = 500
# How long a batch may keep its locks while it waits on another engine's broker.
ENGINE_SECONDS = 0.25


class Seen(NamedTuple):
    """How a job stood when it was chosen. ``None`` accepts anything."""

    state: str | None = None
    attempts: int | None = None


@dataclass(slots=True)
class Tally:
    moved: list[int] = field(default_factory=list)
    skipped: dict[int, str] = field(default_factory=dict)

    @property
    def problems(self) -> Counter[str]:
        return Counter(self.skipped.values())

    @property
    def settled(self) -> list[int]:
        return [*self.moved, *self.skipped]


def obstacle(
    action: Action, job: actions.JobStatus | None, seen: Seen, now: datetime
) -> str | None:
    if job is None:
        return GONE
    if seen.state not in (None, job.state) or seen.attempts not in (None, job.attempts):
        return CHANGED
    return state_refusal(action, job, now)


def move(
    action: Action, chosen: Mapping[int, Seen], delays: Mapping[int, timedelta], *, wait: bool
) -> Tally:
    """Move or skip the chosen jobs. Any that the tally leaves out are for a later batch.

    With ``wait`` it settles at least one.
    """
    tally = Tally()
    # Waiting for one lock while holding others could deadlock with a worker's batch of outcomes.
    jobs = actions.lock(chosen, wait=False)
    if wait and not jobs:
        jobs = actions.lock([min(chosen)], wait=True)
    busy = actions.read(chosen.keys() - jobs.keys())
    now = db.now()
    ours, foreign = {}, {}
    for id, seen in chosen.items():
        if id in busy:
            continue
        if problem := obstacle(action, jobs.get(id), seen, now):
            tally.skipped[id] = problem
        elif jobs[id].engine == Engine.BACKWAVE:
            ours[id] = now + delays.get(id, timedelta(0))
        else:
            foreign[id] = now + delays.get(id, timedelta(0))
    if action is Action.REQUEUE:
        actions.requeue(ours)
    elif action is Action.CANCEL:
        actions.cancel(ours, now)
    else:
        actions.run_now(ours, now)
    tally.moved += ours
    _hand_over(action, foreign, tally)
    return tally


def _hand_over(action: Action, due: Mapping[int, datetime], tally: Tally) -> None:
    jobs = get_jobs(list(due))
    deadline = time.monotonic() + ENGINE_SECONDS
    down: dict[Engine, str] = {}
    for job in reversed(jobs):
        if job.engine in down:
            tally.skipped[job.id] = down[job.engine]
            continue
        try:
            with db.writing():
                if problem := engine_refusal(action, job):
                    raise ActionRefused(problem)
                registered[job.engine].apply(action, job, due[job.id])
        except EngineUnavailable as error:
            tally.skipped[job.id] = down[job.engine] = str(error)
        except ActionRefused as error:
            tally.skipped[job.id] = str(error)
        except Exception as error:
            # One odd job must not stall the rest for ever. The error's text may quote a payload.
            problem = f"The {job.engine.title()} integration raised {type(error).__name__}."
            logger.error("Job %s was skipped by %s. %s", job.id, action, problem)
            tally.skipped[job.id] = problem
        else:
            tally.moved.append(job.id)
        if not down and time.monotonic() > deadline:
            return
