from typing import Any

from django.db import migrations, models

from jobs.models.base import ExactTextField

OPTIONS = {"abstract": False, "default_permissions": (), "base_manager_name": "objects"}


def id_field() -> Any:
    return models.BigAutoField(
        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
    )


class Migration(migrations.Migration):
    dependencies = [
        ("backwave", "0020_alerts"),
    ]

    operations = [
        migrations.CreateModel(
            name="LimitKey",
            fields=[
                ("key", ExactTextField(max_length=233, primary_key=True, serialize=False)),
                ("description", models.TextField()),
                ("starts", models.TextField(db_default="[]")),
                ("expires_at", models.DateTimeField(null=True)),
            ],
            options={**OPTIONS},
        ),
        migrations.CreateModel(
            name="UniqueKey",
            fields=[
                ("digest", ExactTextField(max_length=32, primary_key=True, serialize=False)),
                ("job_id", models.BigIntegerField(null=True)),
                ("enqueued_at", models.DateTimeField(null=True)),
                ("taken_until", models.DateTimeField(null=True)),
                ("is_pruned", models.BooleanField(db_default=False)),
            ],
            options={**OPTIONS},
        ),
        migrations.AddIndex(
            "uniquekey",
            models.Index(
                name="backwave_unique_pruned",
                fields=["taken_until"],
                condition=models.Q(is_pruned=True),
            ),
        ),
        migrations.CreateModel(
            name="Schedule",
            fields=[
                ("id", id_field()),
                ("name", ExactTextField(max_length=100, unique=True)),
                ("cron", ExactTextField(max_length=1000)),
                ("time_zone", ExactTextField(max_length=100)),
                ("overlap", models.BooleanField()),
                ("wire_name", ExactTextField(max_length=200)),
                ("queue", ExactTextField(max_length=100)),
                ("delay", models.DurationField()),
                ("max_attempts", models.IntegerField()),
                ("tags", models.JSONField()),
                ("unique_key", ExactTextField(max_length=32, null=True)),
                ("unique_for", models.DurationField(null=True)),
                ("_payload", models.TextField(db_column="payload")),
                ("declared_by", ExactTextField(default="", max_length=300)),
                ("next_tick", models.DateTimeField(null=True)),
                ("removed_at", models.DateTimeField(null=True)),
                ("paused_at", models.DateTimeField(null=True)),
                ("last_job_id", models.BigIntegerField(null=True)),
            ],
            options={
                **OPTIONS,
                "permissions": [("manage_schedules", "Can pause, resume and run schedules")],
            },
        ),
        migrations.CreateModel(
            name="Tick",
            fields=[
                ("id", id_field()),
                (
                    "schedule",
                    models.ForeignKey("backwave.schedule", models.CASCADE, related_name="ticks"),
                ),
                ("outcome", ExactTextField(max_length=16)),
                ("first_at", models.DateTimeField()),
                ("last_at", models.DateTimeField()),
                ("count", models.IntegerField(null=True)),
                ("job_id", models.BigIntegerField(null=True)),
                ("by_hand", models.BooleanField()),
            ],
            options={**OPTIONS},
        ),
        migrations.AddField("job", "limit_key", ExactTextField(max_length=233, null=True)),
        migrations.AddField("job", "held_since", models.DateTimeField(null=True)),
        migrations.AddField("job", "unique_key", ExactTextField(max_length=32, null=True)),
        migrations.AddField("job", "tick", models.DateTimeField(null=True)),
    ]
