"""The names that ``jobs.integrations.celery`` exports."""

from typing import Any

from celery import Celery, signals

from jobs.core.states import Engine
from jobs.integrations.celery import (
    actions,
    beat,
    cancelling,
    eager,
    patches,
    publishing,
    recorder,
    running,
)
from jobs.integrations.celery.context import current_context, installed_apps
from jobs.integrations.celery.tagging import with_tags
from jobs.operations.engines import register_engine

__all__ = ["flush", "install", "with_tags"]


def install(app: Celery) -> None:
    """Record every task that ``app`` publishes or runs. Call it where the app is created."""
    if not isinstance(app, Celery):
        raise TypeError(f"install takes a Celery app, not {type(app).__name__}.")
    if app not in installed_apps:
        patches.check(app)
        if not installed_apps:
            patches.before_tracing(_guard)
            patches.wrap_eager_runs(eager.apply_task, eager.apply_chord)
            running.connect_signals()
            signals.beat_init.connect(beat.restore_tags)
        installed_apps.append(app)
        patches.wrap_sending(app, publishing.send)
    register_engine(Engine.CELERY, actions.CeleryActions(installed_apps))


def flush(timeout: float = 5) -> bool:
    """Wait until all that this process has reported is in the database, and say whether it is."""
    if context := current_context():
        context.wait_for_record()
    return recorder.recorder.flush(timeout)


def _guard(task: Any) -> None:
    if task.app in installed_apps:
        cancelling.guard(task)
