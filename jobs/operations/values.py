"""What actions take and return. Nothing here needs Django's models."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Protocol

from jobs.core.actions import Action
from jobs.core.query import JobQuery
from jobs.core.tags import checked_text

MAX_ACTOR_LENGTH = 300
MAX_REASON_LENGTH = 1000
# The actor of a call that names none. Django's user names cannot hold parentheses.
UNNAMED = "(code)"


class BulkStatus(StrEnum):
    PREPARED = "prepared"
    RUNNING = "running"
    DONE = "done"


class ActionRefused(ValueError):
    """An action cannot be done. The message says why, in words that suit a page."""


class User(Protocol):
    def get_username(self) -> str: ...


Actor = User | str


@dataclass(frozen=True, slots=True)
class ActionResult:
    moved: int = 0
    skipped: int = 0
    problems: dict[str, int] = field(default_factory=dict)
    """Each reason for skipping, and how many jobs it held back."""


@dataclass(frozen=True, slots=True)
class BulkAction:
    """An action on recorded jobs. Once it is done, ``moved + skipped == total``."""

    id: int
    action: Action
    status: BulkStatus
    query: JobQuery | None
    """``None`` when the jobs were chosen by id."""
    total: int
    moved: int
    skipped: int
    problems: dict[str, int]
    actor: str
    reason: str
    created_at: datetime
    left_out: dict[str, int]
    """Why some chosen jobs were dropped before the action began. They are not in ``total``."""
    spread: timedelta = timedelta(0)
    asked_to_stop: int = 0
    """Of the moved jobs, those that a cancel found running. They may still succeed."""


def actor_name(actor: Actor) -> str:
    """The text that the audit log keeps, so that an entry outlives its user."""
    if not isinstance(actor, str):
        if not hasattr(actor, "get_username"):
            raise TypeError(f"actor must be a user or a string, not {type(actor).__name__}.")
        # A custom user model may have a number or a UUID for its user name.
        actor = str(actor.get_username())
    return checked_text(actor or UNNAMED, "actor", MAX_ACTOR_LENGTH, ValueError)


def checked_reason(reason: str) -> str:
    if reason == "":
        return ""
    return checked_text(reason, "The reason", MAX_REASON_LENGTH, ActionRefused).strip()
