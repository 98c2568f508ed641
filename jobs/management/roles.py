"""Four groups that cover the usual division of the app's permissions."""

from django.contrib.auth.models import Group, Permission
from django.db import router, transaction

_VIEWER = ("view_job",)
_OPERATOR = (
    *(*_VIEWER, "requeue_job", "cancel_job", "pause_queue"),
    *("resolve_failure", "manage_alerts", "manage_schedules", "view_audit"),
)

ROLES = {
    "viewer": _VIEWER,
    "operator": _OPERATOR,
    "developer": (*_OPERATOR, "view_errors"),
    "admin": (*_OPERATOR, "view_sensitive_data", "edit_job", "erase_job"),
}


def create_roles() -> dict[str, Group]:
    """The group of each role, made if need be. Permissions that someone added to one are kept."""
    groups = {}
    with transaction.atomic(using=router.db_for_write(Group)):
        for role, codenames in ROLES.items():
            # The prefix keeps a host's own "admin" group from gaining access to payloads.
            groups[role], _ = Group.objects.get_or_create(name=f"Backwave {role}")
            groups[role].permissions.add(
                *(
                    Permission.objects.get(content_type__app_label="backwave", codename=codename)
                    for codename in codenames
                )
            )
    return groups
