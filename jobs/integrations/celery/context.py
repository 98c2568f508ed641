"""What ``current_job()`` gives a Celery task."""

from dataclasses import dataclass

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


class TaskContext(JobContext):
    """Its ``job_id`` is 0 until the start is recorded, and always for a task that runs eagerly."""

    def __init__(self, attempt: int, wire_name: str) -> None:
        super().__init__(0, attempt, wire_name=wire_name)
        self.delivery: Delivery | None = None
        self.is_guarded = False
        """Whether a call that will handle ``Cancelled`` is under way."""
        self.ended_by_cancel = False

    def _load_tags(self) -> JobTags:
        # From the message, so that no task waits for our database.
        if not self.delivery:
            return JobTags.EMPTY
        return self.delivery.message.tags | self.delivery.declaration.labels


def current_delivery() -> Delivery | None:
    context = current_job()
    return context.delivery if isinstance(context, TaskContext) else None
