from typing import Any

from django.db import migrations, models

from jobs.models.base import ExactTextField


def release() -> Any:
    return ExactTextField(max_length=100, null=True)


class Migration(migrations.Migration):
    dependencies = [
        ("backwave", "0017_parent_index"),
    ]

    operations = [
        migrations.CreateModel(
            name="Release",
            fields=[
                ("name", ExactTextField(max_length=100, primary_key=True, serialize=False)),
                ("started_at", models.DateTimeField(db_index=True)),
            ],
            options={"abstract": False, "default_permissions": (), "base_manager_name": "objects"},
        ),
        # In the order in which writers lock the tables.
        migrations.AddField("job", "run_ms", models.BigIntegerField(null=True)),
        migrations.AddField("job", "wait_ms", models.BigIntegerField(null=True)),
        migrations.AddField("job", "worker_ms", models.BigIntegerField(null=True)),
        migrations.AddField("job", "release", release()),
        migrations.AddField("job", "timed_attempts", models.IntegerField(null=True)),
        migrations.AddField("attempt", "release", release()),
        migrations.AddField("failurerecord", "saved_first_release", release()),
        migrations.AddField("failurerecord", "saved_regressed_release", release()),
    ]
