"""Saving, renaming and deleting views: named query strings that the whole team shares."""

from django.db import IntegrityError

from jobs import db
from jobs.alerts import named
from jobs.filters.saved import PAGE_OPTIONS, encode, pairs_of, parse_saved
from jobs.models import SavedView
from jobs.operations.values import UNNAMED, ActionRefused, Actor, actor_name, checked_reason


def save_view(
    name: str,
    filter: str = "",
    *,
    page: str = "jobs",
    actor: Actor = UNNAMED,
    reason: str = "",
    replace: bool = True,
) -> bool:
    """Returns whether that changed anything. It can ``replace`` another view of this name."""
    name, actor, reason = named.checked_name(name), actor_name(actor), checked_reason(reason)
    if page not in list(PAGE_OPTIONS):
        raise ActionRefused(f"page is one of {', '.join(PAGE_OPTIONS)}.")
    try:
        filters = parse_saved(filter, also=[*PAGE_OPTIONS[page], "page"])
    except ValueError as error:
        raise ActionRefused(str(error)) from None
    if page == "failure" and not filters.query.fingerprint:
        raise ActionRefused("The filter of a failure's page must have its fingerprint.")
    columns = {"filter": encode(pairs_of(filters)), "page": page}
    with db.writing():
        view, is_new = named.insert_or_lock(SavedView, name, columns | named.stamp(actor))
        if not is_new:
            if (view.filter, view.page) == tuple(columns.values()):
                return False
            if not replace:
                raise ActionRefused(f"Another view is named “{name}”.")
            named.update(view, **columns, **named.stamp(actor))
        named.record("save_view", actor, f"“{name}”", reason, filters.query)
    return True


def rename_view(name: str, new_name: str, *, actor: Actor = UNNAMED, reason: str = "") -> bool:
    new_name, actor, reason = (
        named.checked_name(new_name),
        actor_name(actor),
        checked_reason(reason),
    )
    try:
        with db.writing():
            if (view := named.lock_existing(SavedView, name)).name == new_name:
                return False
            named.update(view, name=new_name)
            named.record("rename_view", actor, f"“{view.name}” to “{new_name}”", reason)
    except IntegrityError:
        raise ActionRefused(f"Another view is named “{new_name}”.") from None
    return True


def delete_view(name: str, *, actor: Actor = UNNAMED, reason: str = "") -> bool:
    """Returns whether there was one."""
    actor, reason = actor_name(actor), checked_reason(reason)
    with db.writing():
        if view := named.lock_named(SavedView, name):
            SavedView.objects.filter(id=view.id).delete()
            named.record("delete_view", actor, f"“{view.name}”", reason)
    return view is not None
