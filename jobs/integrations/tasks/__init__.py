"""Backends for django.tasks, and for its backport django-tasks."""

from typing import TYPE_CHECKING

from jobs.core.lazy import public_names

# Lazy, because every project imports ``finder`` from here, also one that has no task framework.
if TYPE_CHECKING:
    from jobs.integrations.tasks.public import *  # noqa: F403
else:
    __getattr__ = public_names(__name__)
