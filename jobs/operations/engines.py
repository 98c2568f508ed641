"""How an integration takes over the actions on the jobs of its engine."""

from datetime import datetime
from typing import Protocol

from jobs.core.actions import Action
from jobs.core.states import Engine
from jobs.monitor.values import JobSnapshot
from jobs.operations.values import ActionRefused


class EngineUnavailable(ActionRefused):
    """The engine cannot be reached, so its other jobs in the batch are skipped without trying."""


class EngineActions(Protocol):
    """Messages are stored and shown, so they hold no secret and nothing particular to one job."""

    def refusal(self, action: Action, job: JobSnapshot) -> str | None:
        """Why the engine cannot do an action that the job's state allows."""

    def apply(self, action: Action, job: JobSnapshot, due_at: datetime) -> None:
        """Change the job, whose row is locked. ``ActionRefused`` undoes whatever was written."""


registered: dict[Engine, EngineActions] = {}


def register_engine(engine: Engine, actions: EngineActions) -> None:
    registered[engine] = actions


def engine_refusal(action: Action, job: JobSnapshot) -> str | None:
    if job.engine == Engine.BACKWAVE or (action is Action.ERASE and job.finished_at):
        return None
    if job.engine not in registered:
        name = job.engine.title()
        return f"{name} runs the job, and the {name} integration is not loaded in this process."
    return registered[job.engine].refusal(action, job)
