"""Every part of Celery that we replace, and each of its private names that we read.

Each is here because no signal or hook does the job. ``check`` runs first, so that a Celery that has
changed one fails at start-up, and not in the middle of a task.
"""

from collections.abc import Callable
from functools import cache, partial, wraps
from types import SimpleNamespace
from typing import Any

import celery
from celery import Celery, Task, chord
from celery.app import autoretry, trace
from celery.backends.base import Backend
from celery.worker.request import Request
from django.core.exceptions import ImproperlyConfigured

Function = Callable[..., Any]


def check(app: Celery) -> None:
    retrying_task = SimpleNamespace(run=lambda: None)
    autoretry.add_autoretry_behaviour(retrying_task, autoretry_for=[Exception])
    targets: list[tuple[str, object, list[str]]] = [
        ("app", app, ["_tasks"]),
        # On the class, because the app's own would read the settings before they are final.
        ("AMQP", type(app.amqp), ["send_task_message", "_create_task_sender"]),
        ("trace", trace, ["build_tracer", "task_has_custom"]),
        ("Task", Task, ["apply", "run", "before_start"]),
        ("task", retrying_task, ["_orig_run"]),
        ("chord", chord, ["apply"]),
        ("Backend", Backend, ["store_result"]),
        ("Request", Request, ["cancel", "_context"]),
    ]
    missing = [
        f"{title}.{name}"
        for title, owner, names in targets
        for name in names
        if not hasattr(owner, name)
    ]
    if missing:
        raise ImproperlyConfigured(
            f"Backwave cannot record the tasks of Celery {celery.__version__}, which lacks "
            f"{', '.join(missing)}. Upgrade backwave-dash, or go back to an earlier Celery."
        )


def wrap_sending(app: Celery, send: Function) -> None:
    """The publish signals name neither the app nor the serializer, and lack a call's options."""
    app.amqp.send_task_message = partial(send, app)  # type: ignore[misc]


def wrap_eager_runs(apply_task: Function, apply_chord: Function) -> None:
    """An eager run drops the options that Celery does not know, before any signal."""
    _wrap(Task, "apply", apply_task)
    _wrap(chord, "apply", apply_chord)


def before_tracing(prepare: Callable[[Any], None]) -> None:
    """A tracer keeps the task's functions, and no signal comes before it is built."""

    def build(original: Function, name: str, task: Any, /, *args: Any, **kwargs: Any) -> Any:
        prepare(task)
        return original(name, task, *args, **kwargs)

    _wrap(trace, "build_tracer", build)


def wrap_task(task: Any, call: Function, call_inside_autoretry: Function) -> None:
    """Wrap what the tracer calls. No signal can change a task's outcome."""
    if BaseException in getattr(task, "autoretry_for", ()):
        _wrap(task, "_orig_run", call_inside_autoretry)
    if trace.task_has_custom(task, "__call__"):
        _wrap(type(task), "__call__", call)
    else:
        _wrap(task, "run", call)
    if trace.task_has_custom(task, "before_start"):
        _wrap(task, "before_start", call)


@cache
def wrap_storing(backend_class: type, store_result: Function) -> None:
    """No signal tells of ``update_state``, and reading the state back would be a round trip."""
    _wrap(backend_class, "store_result", store_result)


@cache
def original_sender(app: Celery) -> Function:
    """Celery's own sender. Making it reads the settings, which are not final at ``install``."""
    sender: Function = app.amqp._create_task_sender()  # type: ignore[attr-defined]
    return sender


def find_task(app: Celery, name: str) -> Any:
    """Reading ``app.tasks`` would finalize the app, which ``send_task`` takes care not to do."""
    return app._tasks.get(name)  # type: ignore[attr-defined]


def context_of(request: Any) -> Any:
    """A worker's request, in the form that its task gets."""
    return request._context


def _wrap(owner: Any, name: str, wrapper: Function) -> None:
    """``wrapper`` gets the original function, and then the call's arguments."""
    original = getattr(owner, name)

    @wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, call)
