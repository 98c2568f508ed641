"""The task framework under one set of names: Django's own, the backport, or both at once.

Both read ``TASKS``, and a backend is not told which of them built it. Wagtail imports the backport
on every Django. So our classes derive from one framework's, and the other gets every signal and can
catch every exception too.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.dispatch import Signal

# A project that has moved to Django 6 may still import its decorator from the backport.
if TYPE_CHECKING or "django_tasks" in settings.INSTALLED_APPS or not find_spec("django.tasks"):
    from django_tasks import base, signals, task_backends
    from django_tasks.backends.base import BaseTaskBackend
    from django_tasks.backends.dummy import DummyBackend
    from django_tasks.backends.immediate import ImmediateBackend
    from django_tasks.utils import normalize_json
else:
    from django.tasks import base, signals, task_backends
    from django.tasks.backends.base import BaseTaskBackend
    from django.tasks.backends.dummy import DummyBackend
    from django.tasks.backends.immediate import ImmediateBackend
    from django.utils.json import normalize_json

__all__ = [
    "TASK_CLASSES",
    "BaseTaskBackend",
    "DummyBackend",
    "ImmediateBackend",
    "InvalidTask",
    "SharedBackend",
    "TaskResultDoesNotExist",
    "base",
    "normalize_json",
    "shared_exceptions",
    "signals",
    "task_backends",
]


def _modules(name: str) -> list[ModuleType]:
    """The module of this name in each framework that is installed."""
    packages = filter(find_spec, ("django.tasks", "django_tasks"))
    return [import_module(f"{package}.{name}") for package in packages]


def _shared_exception(name: str) -> type[Exception]:
    """A class that each framework's ``except`` catches. The backport adds "Error" to two names."""
    classes = tuple(
        getattr(module, name, None) or getattr(module, f"{name}Error")
        for module in _modules("exceptions")
    )
    return classes[0] if len(classes) == 1 else type(name, classes, {})


TASK_CLASSES = tuple(module.Task for module in _modules("base"))

InvalidTask = _shared_exception("InvalidTask")
InvalidTaskBackend = _shared_exception("InvalidTaskBackend")
TaskResultDoesNotExist = _shared_exception("TaskResultDoesNotExist")
TaskResultMismatch = _shared_exception("TaskResultMismatch")


@contextmanager
def shared_exceptions() -> Iterator[None]:
    """Raise an exception of one framework as the class that belongs to both."""
    try:
        yield
    except Exception as error:
        for shared in (InvalidTask, InvalidTaskBackend, TaskResultDoesNotExist, TaskResultMismatch):
            if type(error) in shared.__bases__:
                raise shared(*error.args).with_traceback(error.__traceback__) from None
        raise


class SharedBackend(BaseTaskBackend):
    """A backend whose signals and exceptions reach both frameworks."""

    def validate_task(self, task: "base.Task[..., Any]") -> None:
        with shared_exceptions():
            super().validate_task(task)


def _relay(source: Signal, target: Signal, *, robust: bool) -> None:
    def relay(sender: object, task_result: object, **kwargs: object) -> None:
        if isinstance(sender, type) and issubclass(sender, SharedBackend):
            (target.send_robust if robust else target.send)(sender, task_result=task_result)

    source.connect(relay, weak=False)


for _other in set(_modules("signals")) - {signals}:
    _relay(signals.task_enqueued, _other.task_enqueued, robust=False)
    _relay(signals.task_started, _other.task_started, robust=True)
    _relay(signals.task_finished, _other.task_finished, robust=True)
