import asyncio
from argparse import ArgumentParser
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

from django.contrib.auth import get_user_model
from django.core.management.base import BaseCommand, CommandError
from django.db import connections

from jobs.core.wording import quote_if_needed
from jobs.management.store_command import require_tables
from jobs.monitor.access import may


class Command(BaseCommand):
    help = (
        "Serves reads of jobs to an assistant over MCP on stdio, as one user. It changes nothing."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--user", required=True, metavar="NAME", help="Whose permissions and scope apply."
        )
        parser.add_argument(
            "--errors", action="store_true", help="Also give error text and logs. This is audited."
        )

    def handle(self, *, user: str, errors: bool, **options: Any) -> None:
        if not find_spec("mcp"):
            raise CommandError("This needs an extra. Install Backwave Dash again with [mcp].")
        from jobs.management.mcp_server import make_server, serve

        require_tables()
        model, name = get_user_model(), quote_if_needed(user)
        if not (found := model._default_manager.filter(**{model.USERNAME_FIELD: user}).first()):
            raise CommandError(f"There is no user {name}.")
        for permission in ("view_job", "view_errors")[: 1 + errors]:
            if not may(found, permission):
                raise CommandError(f"{name} needs the permission backwave.{permission}.")
        connections.close_all()
        with suppress(KeyboardInterrupt):
            asyncio.run(serve(make_server(found.pk, errors=errors)))
