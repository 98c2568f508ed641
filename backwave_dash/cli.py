"""The ``backwave-dash`` command, which ``manage.py`` also runs."""

import contextlib
import os
import sys

from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line
from django.db import DatabaseError

from backwave_dash.migration_check import migration_advice


def main() -> None:
    if sys.argv[1:2] == ["demo"]:
        # Whatever the environment says: the demo must never touch a real database.
        os.environ["DJANGO_SETTINGS_MODULE"] = "backwave_dash.sample.settings"
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "backwave_dash.settings")
    try:
        execute_from_command_line(sys.argv)
    except (ImproperlyConfigured, DatabaseError) as error:
        if "--traceback" in sys.argv:
            raise
        sys.exit(_error_message(error))


def _error_message(error: Exception) -> str:
    if not isinstance(error, DatabaseError):
        return str(error)
    with contextlib.suppress(DatabaseError):
        if sys.argv[1:2] != ["migrate"] and (advice := migration_advice()):
            return advice
    return f"The database cannot be used: {str(error).strip()}"
