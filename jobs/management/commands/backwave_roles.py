from typing import Any

from django.contrib.auth.models import Group, Permission
from django.core.management import BaseCommand, CommandError
from django.db import connections, router

from jobs.management.roles import ROLES, create_roles


class Command(BaseCommand):
    help = "Create the viewer, operator and admin groups. Running it again is harmless."

    def handle(self, *args: Any, **options: Any) -> None:
        tables = connections[router.db_for_write(Group)].introspection.table_names()
        if Group._meta.db_table not in tables:
            raise CommandError("The users' tables do not exist yet. Run migrate first.")
        try:
            groups = create_roles()
        except Permission.DoesNotExist:
            raise CommandError("The app's permissions are missing. Run migrate first.") from None
        for role, group in groups.items():
            self.stdout.write(f"{group.name}: {', '.join(ROLES[role])}")
