"""A task that carries tags, a number of attempts and a timeout."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Self

from jobs.client.options import checked_fair_key, checked_max_attempts, checked_timeout
from jobs.core.tags import GivenTags, JobTags
from jobs.integrations.tasks.framework import BaseTaskBackend, InvalidTask, base, shared_exceptions

if TYPE_CHECKING:
    BaseTask = base.Task[..., Any]
else:
    BaseTask = base.Task


@dataclass(frozen=True, kw_only=True)
class Task(BaseTask):
    """Adds ``@task(labels=…, max_attempts=…, timeout=…, isolated=…)``, and tags."""

    labels: Iterable[str] = ()
    # Not named "tags", or the decorator would take it: a job type has labels only.
    _added: JobTags = JobTags.EMPTY
    _fair_key: str | None = None
    max_attempts: int | None = None
    """With ``None``, the backend's option MAX_ATTEMPTS applies."""
    timeout: timedelta | float | None = None
    isolated: bool = False

    def __post_init__(self) -> None:
        labels = tuple(tag.value for tag in JobTags.of_labels(self.labels))
        object.__setattr__(self, "labels", labels)
        try:
            checked_timeout(self.timeout)
            if not isinstance(self.isolated, bool):
                raise ValueError("isolated must be True or False.")
            if self.max_attempts is not None:
                checked_max_attempts(self.max_attempts)
        except ValueError as error:
            raise InvalidTask(str(error)) from None
        super().__post_init__()

    @property
    def tags(self) -> JobTags:
        return JobTags.of_labels(self.labels) | self._added

    def using(
        self,
        *,
        tags: GivenTags | None = None,
        labels: Iterable[str] = (),
        fair_key: str | int | None = None,
        **options: Any,
    ) -> Self:
        """A configured copy. Tags add to those already there."""
        configured = super().using(**options)
        added = self._added.union(JobTags.of_labels(labels), () if tags is None else tags)
        key = self._fair_key if fair_key is None else checked_fair_key(fair_key)
        return replace(configured, _added=added, _fair_key=key)

    def get_backend(self) -> BaseTaskBackend:
        with shared_exceptions():
            return super().get_backend()

    def get_result(self, result_id: str) -> "base.TaskResult[Any]":
        with shared_exceptions():
            return super().get_result(result_id)

    async def aget_result(self, result_id: str) -> "base.TaskResult[Any]":
        with shared_exceptions():
            return await super().aget_result(result_id)
