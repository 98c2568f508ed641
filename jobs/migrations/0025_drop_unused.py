"""Drops what only 0.1.0's processes, and the search for its jobs, made use of."""

from importlib import import_module

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

from jobs.migrations._operations import RemoveIndexWithoutBlocking

create_functions = import_module("jobs.migrations.0005_celery_functions").create


def drop_functions(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    if editor.connection.vendor == "postgresql":
        editor.execute("DROP FUNCTION IF EXISTS backwave_celery_read, backwave_celery_write")


class Migration(migrations.Migration):
    atomic = False

    dependencies = [
        ("backwave", "0024_backfill"),
    ]

    operations = [
        migrations.RunPython(drop_functions, create_functions),
        RemoveIndexWithoutBlocking("job", "backwave_job_to_fingerprint"),
        RemoveIndexWithoutBlocking("job", "backwave_job_to_time"),
        RemoveIndexWithoutBlocking("attempt", "backwave_attempt_to_backfill"),
        # The columns stay for one release, because the workers of 0.2.0 write them.
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RemoveField("job", "timed_attempts"),
                migrations.RemoveField("indexversion", "job_ids"),
            ]
        ),
    ]
