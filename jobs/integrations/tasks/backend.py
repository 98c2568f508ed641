"""The backend that stores tasks as jobs."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import fields
from datetime import datetime, timedelta
from typing import Any

from django.core import checks
from django.core.exceptions import ImproperlyConfigured
from django.utils import timezone
from django.utils.crypto import constant_time_compare

from jobs import JobState, JobTags, PreparedJob, UndecryptableData, enqueue_many, monitor
from jobs.client.enqueue import job_sink
from jobs.client.options import changed_order, checked_max_attempts, checked_queue, checked_time
from jobs.client.tracing import trace_headers
from jobs.codec.encoding import encode_payload
from jobs.codec.value_checks import check_payload
from jobs.core.fields import MAX_WIRE_NAME_LENGTH
from jobs.core.order import USUAL
from jobs.core.signatures import signature_of
from jobs.core.tags import checked_text
from jobs.integrations.tasks import declarations
from jobs.integrations.tasks.framework import (
    TASK_CLASSES,
    InvalidTask,
    SharedBackend,
    TaskResultDoesNotExist,
    base,
    signals,
)
from jobs.integrations.tasks.results import (
    Status,
    TaskResult,
    as_json,
    job_id_in,
    result_id,
    result_of,
)
from jobs.integrations.tasks.task import BaseTask, Task
from jobs.store.insert import insert_jobs


class Backend(SharedBackend):
    task_class: Any = Task

    supports_async_task = True
    supports_defer = True
    supports_get_result = True
    supports_priority = True

    def __init__(self, alias: str, params: dict[str, Any]) -> None:
        super().__init__(alias, params)
        name = f'TASKS["{alias}"]["OPTIONS"]["MAX_ATTEMPTS"]'
        try:
            # The framework promises no retries, so its tasks may not be written to run twice.
            self.max_attempts = checked_max_attempts(self.options.get("MAX_ATTEMPTS", 1), name)
        except ValueError as error:
            raise ImproperlyConfigured(str(error)) from None

    def check(self, **kwargs: Any) -> list[checks.CheckMessage]:
        return [
            checks.Warning(
                f'TASKS["{self.alias}"]["OPTIONS"] has the unknown key {key!r}.',
                hint='The only option is "MAX_ATTEMPTS".',
                id="backwave.W006",
            )
            for key in self.options
            if key != "MAX_ATTEMPTS"
        ]

    def validate_task(self, task: BaseTask) -> None:
        super().validate_task(task)
        try:
            checked_queue(task.queue_name)
            checked_time(task.run_after or timedelta(0))
            checked_text(task.module_path, "A task's path", MAX_WIRE_NAME_LENGTH, ValueError)
        except ValueError as error:
            raise InvalidTask(str(error)) from None
        known = declarations.declared.get(task.module_path)
        # using() validates its copies too. A new function is a reloaded module's.
        if known is None or known.func is not task.func:
            declarations.declared[task.module_path] = task

    def enqueue(
        self, task: BaseTask, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> "base.TaskResult[Any]":
        token = secrets.token_hex(16)
        job, positional, named = self._prepare(task, args, kwargs, token)
        (id,) = enqueue_many([job])
        result = TaskResult(
            task=task,
            id=result_id(id, token),
            status=Status.READY,
            enqueued_at=_enqueued_at(id),
            started_at=None,
            last_attempted_at=None,
            finished_at=None,
            args=positional,
            kwargs=named,
            backend=self.alias,
            errors=[],
            worker_ids=[],
        )
        signals.task_enqueued.send(type(self), task_result=result)
        return result

    def prepare_scheduled(
        self, task: BaseTask, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> PreparedJob:
        """The job that each tick of a schedule enqueues. The arguments must fit the task."""
        signature_of(task.func).bind(*[None] * task.takes_context, *args, **kwargs)
        return self._prepare(task, args, kwargs, secrets.token_hex(16))[0]

    def _prepare(
        self, task: BaseTask, args: Sequence[Any], kwargs: Mapping[str, Any], token: str
    ) -> tuple[PreparedJob, list[Any], dict[str, Any]]:
        self.validate_task(task)
        check_payload(args, kwargs, only_size=True)
        positional, named = as_json([args, kwargs])
        job = PreparedJob(
            wire_name=task.module_path,
            queue=task.queue_name,
            run_after=checked_time(task.run_after or timedelta(0)),
            max_attempts=getattr(task, "max_attempts", None) or self.max_attempts,
            tags=task.tags if isinstance(task, Task) else JobTags.EMPTY,
            payload=encode_payload(positional, named, trace=trace_headers(), token=token),
            order=changed_order(USUAL, task.priority, getattr(task, "_fair_key", None)),
        )
        return job, positional, named

    def get_result(self, result_id: str) -> "base.TaskResult[Any]":
        result = self.load_result(job_id_in(str(result_id)))
        if not constant_time_compare(result.id, result_id):
            raise TaskResultDoesNotExist(job_id_in(str(result_id)))
        return result

    def load_result(self, job_id: int) -> "base.TaskResult[Any]":
        with monitor.snapshot():
            job = monitor.get_job(job_id)
            data = job and monitor.get_sensitive_data(job.id)
            history = monitor.list_attempts(job_id)
        declared = declarations.load(job.wire_name) if job and "." in job.wire_name else None
        if not (job and data and isinstance(declared, TASK_CLASSES)):
            raise TaskResultDoesNotExist(job_id)
        lacks_output = job.state is JobState.SUCCEEDED and data.output is None
        if data.unreadable and (data.payload is None or lacks_output):
            raise UndecryptableData(" ".join(data.unreadable))
        task = _unvalidated_copy(
            declared,
            backend=self.alias,
            queue_name=job.queue,
            priority=job.priority,
            _fair_key=job.fair_key,
            run_after=job.due_at if job.due_at != job.enqueued_at else None,
            _added=JobTags(job.tags - JobTags.of_labels(getattr(declared, "labels", ()))),
        )
        return result_of(task, job, history, data)


def _enqueued_at(id: int) -> datetime | None:
    """The stored time, which is the database's."""
    from jobs.models import Job  # A backend is built before the models have loaded.

    if job_sink.get() is not insert_jobs:
        return timezone.now()  # A test has captured the job.
    return Job.objects.filter(id=id).values_list("enqueued_at", flat=True).first()


def _unvalidated_copy(task: object, **changes: object) -> Task:
    """A stored job must stay readable and runnable after its queue has left the settings."""
    copy = object.__new__(type(task) if isinstance(task, Task) else Task)
    for field in fields(copy):
        value = changes.get(field.name, getattr(task, field.name, field.default))
        object.__setattr__(copy, field.name, value)
    return copy
