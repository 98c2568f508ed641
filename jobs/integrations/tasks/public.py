"""The names that ``jobs.integrations.tasks`` exports."""

from jobs.integrations.tasks.backend import Backend
from jobs.integrations.tasks.task import Task
from jobs.integrations.tasks.testing import DummyBackend, ImmediateBackend

__all__ = ["Backend", "DummyBackend", "ImmediateBackend", "Task"]
