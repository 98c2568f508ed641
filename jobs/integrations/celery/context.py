"""The apps that are recorded, and what ``current_job()`` gives their tasks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from celery import Celery

from jobs.client.context import JobContext
from jobs.client.current import current_job
from jobs.codec.encoding import encode_log
from jobs.conf import config
from jobs.core.tags import JobTags
from jobs.integrations.celery.messages import Message
from jobs.integrations.celery.store.reports import Declaration, Receipt, Renewed, Started, TaskRun

installed_apps: list[Celery] = []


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
        self.on_news: Callable[[], None] | None = None
        """Called when there is progress or a log to write, once until the next ``renewal``."""
        self._has_news = False
        # Counts of log records: added, in the latest renewal, and stored.
        self._records = self._records_sent = self._records_stored = 0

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

    def then(self, *follow_ups: object) -> None:
        raise RuntimeError(
            "then() needs Backwave's worker, which stores follow-ups in the transaction of a "
            "success. Celery's has no such transaction: enqueue the job, or use a Celery chain."
        )

    def wait_for_record(self) -> None:
        if wait := self.await_record:
            wait()
            self.await_record = None

    def renewal(self, start: Started) -> Renewed:
        self._has_news, self._records_sent = False, self._records
        is_stored = self._records_sent == self._records_stored
        log = None if is_stored else encode_log(self._log, has_failed=False)
        return Renewed(ref=start.ref, run=start.run, progress=self._progress, log=log)

    def receive(self, receipt: Receipt) -> None:
        self.job_id, self.attempt = receipt.job_id, receipt.attempt
        self.cancelled = receipt.cancel_requested
        self._records_stored = self._records_sent

    def _add_log(self, data: bytes) -> None:
        super()._add_log(data)
        if config().capture_logs == "all":
            self._records += 1
            self._announce_news()

    def _on_progress(self) -> None:
        self._announce_news()

    def _announce_news(self) -> None:
        if not self._has_news and self.on_news:
            self._has_news = True
            self.on_news()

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
