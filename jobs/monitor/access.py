"""What one user may see and do. Pages, the API and the MCP server all enter here."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.core.exceptions import PermissionDenied
from django.utils.module_loading import import_string

from jobs.conf import config
from jobs.core.scope import JobScope, current_scopes, scoped
from jobs.db import sql
from jobs.monitor.searches import searchable_by, searching_as

logger = logging.getLogger("jobs.scope")

# What these allow cannot be limited to some jobs.
_FOR_ALL_JOBS = frozenset(
    (
        "pause_queue",
        "manage_alerts",
        "manage_schedules",
        "view_audit",
        "edit_job",
        "resolve_failure",
    )
)


@contextmanager
def acting_as(user: Any) -> Iterator[None]:
    """Inside, only the user's jobs exist, and only searches that the user could have made.

    A stand-in with fewer permissions has the scope of the user in its ``backwave_principal``.
    """
    with scoped(scope_of(getattr(user, "backwave_principal", user))), searching_as(user):
        yield


def scope_of(user: Any) -> JobScope:
    if not (path := config().scope):
        return JobScope.ALL
    try:
        if not isinstance(scope := import_string(path)(user), JobScope):
            forms = 'JobScope("tenant", [1, 2]) or JobScope.ALL'
            raise TypeError(f"{path} returned {type(scope).__name__}, and not {forms}.")
    except PermissionDenied:
        raise
    except Exception:
        logger.exception('BACKWAVE["SCOPE"] failed, so the user was not admitted.')
        raise PermissionDenied("Which jobs you may see is not known. The log says why.") from None
    return scope


def may(user: Any, permission: str) -> bool:
    """In the current scope."""
    if permission == "view_errors":
        return bool(searchable_by(user))
    is_ruled_out = permission in _FOR_ALL_JOBS and current_scopes()
    return not is_ruled_out and bool(user.has_perm(f"backwave.{permission}"))


def require(user: Any, permission: str) -> None:
    if permission in _FOR_ALL_JOBS:
        sql.require_no_scope()
    if not may(user, permission):
        raise PermissionDenied(f"This needs the permission backwave.{permission}.")
