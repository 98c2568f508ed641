"""A task that carries tags."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from jobs.integrations.tasks.framework import base
from jobs.tags import JobTag, JobTags

if TYPE_CHECKING:
    BaseTask = base.Task[..., Any]
else:
    BaseTask = base.Task


@dataclass(frozen=True, kw_only=True)
class Task(BaseTask):
    """Adds ``@task(labels=…)`` and ``.using(tags=…)``."""

    labels: Iterable[str] = ()
    # Not named "tags", or the decorator would take it: a job type has labels only.
    _added: JobTags = JobTags.EMPTY

    def __post_init__(self) -> None:
        labels = tuple(tag.value for tag in JobTags.of_labels(self.labels))
        object.__setattr__(self, "labels", labels)
        super().__post_init__()

    @property
    def tags(self) -> JobTags:
        return JobTags.of_labels(self.labels) | self._added

    def using(self, *, tags: Iterable[JobTag] | None = None, **options: Any) -> Self:
        """A configured copy. Tags add to those already there."""
        configured = super().using(**options)
        return configured if tags is None else replace(configured, _added=self._added.union(tags))
