"""The framework's two test backends, with support for ``labels=`` and ``tags=``."""

from collections.abc import Mapping, Sequence
from typing import Any

from jobs import JobContext, JobTags
from jobs.client.context import running
from jobs.integrations.tasks import framework
from jobs.integrations.tasks.task import BaseTask, Task


class DummyBackend(framework.DummyBackend):
    """Keeps results in ``.results`` and runs nothing."""

    task_class: Any = Task


class _UnstoredContext(JobContext):
    def __init__(self, task: BaseTask) -> None:
        super().__init__(0, 1, strict=True, wire_name=task.module_path, queue=task.queue_name)
        self._stored = task.tags if isinstance(task, Task) else JobTags.EMPTY


class ImmediateBackend(framework.ImmediateBackend):
    """Runs a task at once and stores nothing. ``current_job()`` works inside it."""

    task_class: Any = Task

    def enqueue(
        self, task: BaseTask, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> "framework.base.TaskResult[Any]":
        with running(_UnstoredContext(task)):
            return super().enqueue(task, args, kwargs)
