"""What saving views and saving alerts share: names, limits and audit entries."""

from typing import Any, TypeVar

from jobs import db
from jobs.conf import MAX_NAME_LENGTH
from jobs.core.query import JobQuery
from jobs.core.tags import checked_text
from jobs.filters.text import trimmed
from jobs.models import Alert, SavedView
from jobs.operations import audit
from jobs.operations.values import ActionRefused

MAX_SAVED = 500
NOUNS = {SavedView: "view", Alert: "alert"}

Named = TypeVar("Named", SavedView, Alert)


def checked_name(name: str) -> str:
    text = trimmed(name) if isinstance(name, str) else name
    text = checked_text(text, "The name", MAX_NAME_LENGTH, ActionRefused)
    if "\n" in text or "\r" in text:
        raise ActionRefused("The name cannot hold a line break.")
    return text


def lock_named(model: type[Named], name: str) -> Named | None:
    return model.objects.select_for_update().filter(name=checked_name(name)).first()


def lock_existing(model: type[Named], name: str) -> Named:
    if not (row := lock_named(model, name)):
        raise ActionRefused(f"No {NOUNS[model]} is named “{name}”.")
    return row


def insert_or_lock(model: type[Named], name: str, columns: dict[str, Any]) -> tuple[Named, bool]:
    """The row of this name, and whether it is new. Call it in a transaction."""
    row, is_new = model.objects.select_for_update().get_or_create(name=name, defaults=columns)
    if is_new and model.objects.count() > MAX_SAVED:
        raise ActionRefused(f"There are {MAX_SAVED} {NOUNS[model]}s, which is the limit.")
    return row, is_new


def update(row: Named, **columns: Any) -> None:
    type(row).objects.filter(id=row.id).update(**columns)


def stamp(actor: str) -> dict[str, Any]:
    return {"saved_by": actor, "saved_at": db.now()}


def record(
    action: str, actor: str, detail: str, reason: str, query: JobQuery | None = None
) -> None:
    stored = query and audit.timeless(query)
    audit.add_entry(action, actor, detail=detail, reason=reason, query=stored or None)
