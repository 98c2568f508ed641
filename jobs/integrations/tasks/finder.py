"""Finds a task by its wire name, which is its dotted path. Tasks may live in any module."""

import logging
import pkgutil
from typing import Any

from django.conf import settings

from jobs.client.registry import Handler
from jobs.encoding import error_type_of

logger = logging.getLogger("jobs.tasks")

declared: dict[str, Any] = {}
"""The tasks that a backend of ours has validated. Such a task need not be bound to its own name."""


def find_handler(wire_name: str) -> Handler | None:
    if "." not in wire_name or not hasattr(settings, "TASKS"):
        return None
    if (found := load(wire_name)) is None or not hasattr(found, "get_backend"):
        return None
    # Only now is it sure that a task framework is installed.
    from jobs.integrations.tasks.running import handler_of

    return handler_of(found)


def load(path: str) -> object:
    """The task that was declared at ``path``, or else whatever is there, or else ``None``."""
    found = None
    if path not in declared:
        try:
            found = pkgutil.resolve_name(path)
        except (Exception, SystemExit) as error:  # Importing runs users' code.
            logger.warning("%r cannot be imported as a task: %s.", path, error_type_of(error))
    return declared.get(path, found)
