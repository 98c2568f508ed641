"""Operators' actions, and their audit."""

from typing import TYPE_CHECKING

from jobs.core.lazy import public_names

if TYPE_CHECKING:
    from jobs.operations.public import *  # noqa: F403
else:
    __getattr__ = public_names(__name__)
