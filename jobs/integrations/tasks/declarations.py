"""The declared tasks, by dotted path. Tasks may live in any module."""

import logging
import pkgutil
from typing import Any

from jobs.codec.encoding import error_type_of

logger = logging.getLogger("jobs.tasks")

declared: dict[str, Any] = {}
"""The tasks that a backend of ours has validated. Such a task need not be bound to its own name."""


def load(path: str) -> object:
    """The task that was declared at ``path``, or else whatever is there, or else ``None``."""
    found = None
    if path not in declared:
        try:
            found = pkgutil.resolve_name(path)
        except (Exception, SystemExit) as error:  # Importing runs users' code.
            logger.warning("%r cannot be imported as a task: %s.", path, error_type_of(error))
    return declared.get(path, found)
