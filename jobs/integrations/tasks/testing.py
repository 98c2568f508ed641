"""The framework's two test backends, for tasks that use our options."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from jobs import JobContext, JobTags
from jobs.client.current import running
from jobs.integrations.tasks import framework
from jobs.integrations.tasks.results import TaskError, TaskResult, update
from jobs.integrations.tasks.task import BaseTask, Task


class DummyBackend(framework.SharedBackend, framework.DummyBackend):
    """Keeps results in ``.results`` and runs nothing."""

    task_class: Any = Task

    @property
    def results(self) -> "list[framework.base.TaskResult[Any]]":
        """Each framework builds a backend for the alias, and a task enqueues on only one."""
        backends = framework.task_backends
        in_use = self.alias in backends and backends[self.alias]
        return (in_use if isinstance(in_use, DummyBackend) else self)._results

    @results.setter
    def results(self, results: "list[framework.base.TaskResult[Any]]") -> None:
        self._results = results

    def enqueue(
        self, task: BaseTask, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> "framework.base.TaskResult[Any]":
        update(result := super().enqueue(task, args, kwargs), __class__=TaskResult)
        return result

    def get_result(self, result_id: str) -> "framework.base.TaskResult[Any]":
        with framework.shared_exceptions():
            return super().get_result(result_id)

    async def aget_result(self, result_id: str) -> "framework.base.TaskResult[Any]":
        return self.get_result(result_id)


class _UnstoredContext(JobContext):
    def __init__(self, task: BaseTask) -> None:
        super().__init__(0, 1, strict=True, wire_name=task.module_path, queue=task.queue_name)
        self._stored = task.tags if isinstance(task, Task) else JobTags.EMPTY


class ImmediateBackend(framework.SharedBackend, framework.ImmediateBackend):
    """Runs a task once, with no timeout, and stores nothing. ``current_job()`` works inside it."""

    task_class: Any = Task

    def enqueue(
        self, task: BaseTask, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> "framework.base.TaskResult[Any]":
        with running(_UnstoredContext(task)):
            result = super().enqueue(task, args, kwargs)
        result.errors[:] = [TaskError(**asdict(error)) for error in result.errors]
        update(result, __class__=TaskResult)
        return result
