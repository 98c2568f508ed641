"""A job as a ``TaskResult``."""

import json
import pkgutil
import re
from collections.abc import Sequence
from typing import Any

import jobs
from jobs import AttemptSnapshot, JobSnapshot, JobState, SensitiveData
from jobs.integrations.tasks.framework import base, normalize_json
from jobs.integrations.tasks.task import BaseTask

Status = base.TaskResultStatus

_STATUSES = {
    JobState.SCHEDULED: Status.READY,
    JobState.RUNNING: Status.RUNNING,
    JobState.SUCCEEDED: Status.SUCCESSFUL,
    JobState.DEAD_LETTERED: Status.FAILED,
    JobState.CANCELLED: Status.FAILED,
}


class TaskError(base.TaskError):
    @property
    def exception_class(self) -> type[BaseException]:
        """The framework cannot import a class inside a class, such as ``User.DoesNotExist``."""
        try:
            found = pkgutil.resolve_name(self.exception_class_path)
        except (AttributeError, ValueError):
            found = None
        if isinstance(found, type) and issubclass(found, BaseException):
            return found
        return super().exception_class  # It raises the framework's own error.


class TaskResult(base.TaskResult):  # type: ignore[type-arg]
    __slots__ = ()

    @property
    def job_id(self) -> int:
        """0 for a result of a test backend, which stores no job."""
        return job_id_in(self.id)


def result_id(job_id: int, token: str) -> str:
    """A job without a token was stored when the job's own id was handed out."""
    return f"{job_id}-{token}" if token else str(job_id)


def job_id_in(result_id: str) -> int:
    found = re.fullmatch(r"([0-9]{1,19})(-[0-9a-f]{32})?", result_id)
    return int(found[1]) if found else 0


def as_json(value: object) -> Any:
    """What the framework accepts, as it comes back from any JSON store: with strings for keys."""
    return json.loads(json.dumps(normalize_json(value)))


def result_of(
    task: BaseTask, job: JobSnapshot, history: Sequence[AttemptSnapshot], data: SensitiveData
) -> "base.TaskResult[Any]":
    texts = {error.attempt: error.traceback or error.message for error in data.errors}
    errors = [task_error(a.error_type, texts.get(a.number, "")) for a in history if a.error_type]
    if job.state is JobState.CANCELLED and not errors:
        # Callers read errors[0] of a failed result.
        errors.append(cancel_error())
    result = TaskResult(
        task=task,
        id=result_id(job.id, data.payload.get("token", "")),
        status=_STATUSES[job.state],
        enqueued_at=job.enqueued_at,
        started_at=history[0].started_at if history else None,
        last_attempted_at=history[-1].started_at if history else None,
        finished_at=job.finished_at,
        args=data.payload["args"],
        kwargs=data.payload["kwargs"],
        backend=task.backend,
        errors=errors,
        worker_ids=[attempt.worker for attempt in history],
    )
    update(result, _return_value=data.output)
    return result


def task_error(error_type: str, traceback: str) -> base.TaskError:
    module, _, name = error_type.rpartition(".")
    if module == "jobs" and not hasattr(jobs, name):
        # A failure of the worker's own, such as a lost attempt, has no class to import.
        nearest = TimeoutError if name == "JobTimeout" else RuntimeError
        module, name, traceback = "", nearest.__name__, f"{error_type}: {traceback}"
    return TaskError(exception_class_path=f"{module or 'builtins'}.{name}", traceback=traceback)


def cancel_error() -> base.TaskError:
    return task_error("concurrent.futures.CancelledError", "The job was cancelled.")


def update(result: "base.TaskResult[Any]", **values: object) -> None:
    """Results are frozen, yet the framework has its backends change them in place."""
    for name, value in values.items():
        object.__setattr__(result, name, value)
