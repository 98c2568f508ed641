import django.db.models.deletion
from django.db import migrations, models

import jobs.models.base


class Migration(migrations.Migration):
    dependencies = [
        ("backwave", "0019_timing_indexes"),
    ]

    operations = [
        migrations.CreateModel(
            name="Alert",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", jobs.models.base.ExactTextField(max_length=100, unique=True)),
                ("filter", models.TextField()),
                ("saved_by", jobs.models.base.ExactTextField(max_length=300)),
                ("saved_at", models.DateTimeField()),
                ("measure", jobs.models.base.ExactTextField(max_length=16)),
                ("above", models.FloatField()),
                ("window", models.DurationField()),
                ("per", jobs.models.base.ExactTextField(max_length=100, null=True)),
                ("min_jobs", models.IntegerField()),
                ("channel", jobs.models.base.ExactTextField(max_length=100, null=True)),
                ("silenced_until", models.DateTimeField(null=True)),
                ("version", models.BigIntegerField(default=0)),
                ("checked_at", models.DateTimeField(null=True)),
                ("problem", models.TextField(default="")),
            ],
            options={
                "permissions": [("manage_alerts", "Can save and delete views and alerts")],
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="AlertChecker",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("worker", jobs.models.base.ExactTextField(max_length=300)),
                ("checked_at", models.DateTimeField(null=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="SavedView",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", jobs.models.base.ExactTextField(max_length=100, unique=True)),
                ("filter", models.TextField()),
                ("saved_by", jobs.models.base.ExactTextField(max_length=300)),
                ("saved_at", models.DateTimeField()),
                ("page", jobs.models.base.ExactTextField(max_length=32)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="AlertMessage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("alert", jobs.models.base.ExactTextField(max_length=100)),
                ("created_at", models.DateTimeField()),
                ("content", models.JSONField()),
                ("channel", jobs.models.base.ExactTextField(max_length=100, null=True)),
                ("next_try_at", models.DateTimeField(null=True)),
                ("sent_at", models.DateTimeField(null=True)),
                ("failures", models.IntegerField(default=0)),
                ("error_type", jobs.models.base.ExactTextField(max_length=300, null=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
                "indexes": [
                    models.Index(
                        condition=models.Q(("next_try_at__isnull", False)),
                        fields=["id"],
                        name="backwave_alertmessage_unsent",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="AlertState",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("value", jobs.models.base.ExactTextField(max_length=500)),
                ("is_firing", models.BooleanField()),
                ("is_announced", models.BooleanField()),
                ("since", models.DateTimeField()),
                ("figure", models.FloatField()),
                ("below_since", models.DateTimeField(null=True)),
                ("fingerprints", models.JSONField(default=list)),
                (
                    "alert",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="states",
                        to="backwave.alert",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
                "constraints": [
                    models.UniqueConstraint(
                        fields=("alert", "value"), name="backwave_alertstate_once"
                    )
                ],
            },
        ),
    ]
