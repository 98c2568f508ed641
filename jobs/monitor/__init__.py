"""Every read of jobs: lists, counts, facets and history."""

from typing import TYPE_CHECKING

from jobs.core.lazy import public_names

if TYPE_CHECKING:
    from jobs.monitor.public import *  # noqa: F403
else:
    __getattr__ = public_names(__name__)
