import hashlib

from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def share_keys(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    """Give a schedule's dead letters and cancelled jobs the key that keeps its jobs apart."""
    alias = editor.connection.alias
    schedules = apps.get_model("backwave", "Schedule").objects.using(alias)
    jobs = apps.get_model("backwave", "Job").objects.using(alias)
    for name in schedules.filter(overlap=False, unique_key=None).values_list("name", flat=True):
        digest = hashlib.sha256(name.encode()).hexdigest()
        own = jobs.filter(tags__key="schedule", tags__value=name, tick__isnull=False)
        failed = own.filter(state__in=["dead_lettered", "cancelled"], unique_key=None)
        failed.update(unique_key=f"s{digest[1:32]}")


class Migration(migrations.Migration):
    atomic = False

    dependencies = [
        ("backwave", "0025_drop_unused"),
    ]

    operations = [
        migrations.RunPython(share_keys, migrations.RunPython.noop),
        migrations.AddField(
            "attempt", "_payload", models.TextField(db_column="payload", null=True)
        ),
        migrations.CreateModel(
            name="KeySecret",
            fields=[
                ("id", models.IntegerField(primary_key=True, serialize=False)),
                ("_value", models.TextField(db_column="value")),
            ],
            options={"abstract": False, "default_permissions": (), "base_manager_name": "objects"},
        ),
    ]
