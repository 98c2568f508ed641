"""What ``current_job()`` gives a Celery task."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from jobs.client.context import JobContext, current_job
from jobs.integrations.celery.messages import Message
from jobs.store.celery.reports import Declaration, TaskRun
from jobs.tags import JobTags


@dataclass(frozen=True, slots=True)
class Delivery:
    """One delivery of a task message to a worker."""

    message: Message
    declaration: Declaration
    run: TaskRun

    def report_fields(self) -> dict[str, Any]:
        return {**self.message.report_fields(), "declaration": self.declaration}


class TaskContext(JobContext):
    """Its ``job_id`` is 0 while the start is not recorded, and always for an eager task."""

    def __init__(self, attempt: int, wire_name: str) -> None:
        super().__init__(0, attempt, wire_name=wire_name)
        self.delivery: Delivery | None = None
        self.eager_tags = JobTags.EMPTY
        self.await_record: Callable[[], None] | None = None
        """Set while the task runs ahead of the record of its start."""
        self.is_guarded = False
        """Whether a call that will handle ``Cancelled`` is under way."""
        self.ended_by_cancel = False
        self.stored_result: tuple[str, Any] | None = None
        """The last state and value that the task itself gave to Celery's result backend."""

    @property
    def job_id(self) -> int:
        self.wait_for_record()
        return self._job_id

    @job_id.setter
    def job_id(self, job_id: int) -> None:
        self._job_id = job_id

    @property
    def attempt(self) -> int:
        self.wait_for_record()
        return self._attempt

    @attempt.setter
    def attempt(self, attempt: int) -> None:
        self._attempt = attempt

    def wait_for_record(self) -> None:
        if wait := self.await_record:
            wait()
            self.await_record = None

    def _load_tags(self) -> JobTags:
        # From the message, so that no task waits for our database.
        if not self.delivery:
            return self.eager_tags
        return self.delivery.message.tags | self.delivery.declaration.labels


def current_context() -> TaskContext | None:
    context = current_job()
    return context if isinstance(context, TaskContext) else None


def current_delivery() -> Delivery | None:
    context = current_context()
    return context.delivery if context else None
