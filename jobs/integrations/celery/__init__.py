"""Records Celery's tasks as jobs. Celery still routes and runs them."""

from celery import Celery

from jobs.integrations.celery import actions, beat, publishing, recorder, running
from jobs.integrations.celery.context import current_context
from jobs.integrations.celery.tagging import with_tags
from jobs.operations.engines import register_engine
from jobs.query import Engine

__all__ = ["flush", "install", "with_tags"]

_apps: list[Celery] = []


def install(app: Celery) -> None:
    """Record every task that ``app`` publishes or runs. Call it where the app is created."""
    if not isinstance(app, Celery):
        raise TypeError(f"install takes a Celery app, not {type(app).__name__}.")
    if app not in _apps:
        _apps.append(app)
        publishing.instrument(app)
        running.instrument(app)
        beat.instrument(app)
    register_engine(Engine.CELERY, actions.CeleryActions(_apps))


def flush(timeout: float = 5) -> bool:
    """Wait until all that this process has reported is in the database, and say whether it is."""
    if context := current_context():
        context.wait_for_record()
    return recorder.recorder.flush(timeout)
