import datetime

import django.db.models.deletion
from django.db import migrations, models

import jobs.models.base


class Migration(migrations.Migration):
    dependencies = [
        ("backwave", "0002_celery_task"),
    ]

    operations = [
        migrations.CreateModel(
            name="Audit",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("actor", jobs.models.base.ExactTextField(max_length=300)),
                ("action", jobs.models.base.ExactTextField(max_length=32)),
                ("reason", models.TextField(default="")),
                ("query", models.JSONField(null=True)),
                ("moved", models.BigIntegerField(default=0)),
                ("skipped", models.BigIntegerField(default=0)),
                ("at", models.DateTimeField()),
                ("queue", jobs.models.base.ExactTextField(max_length=100, null=True)),
                ("job_ids", models.JSONField(default=list)),
                ("bulk_id", models.BigIntegerField(null=True, unique=True)),
                ("detail", models.TextField(default="")),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
                "indexes": [
                    models.Index(fields=["actor", "id"], name="backwave_audit_actor"),
                    models.Index(fields=["action", "id"], name="backwave_audit_action"),
                ],
            },
        ),
        migrations.CreateModel(
            name="Bulk",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("actor", jobs.models.base.ExactTextField(max_length=300)),
                ("action", jobs.models.base.ExactTextField(max_length=32)),
                ("reason", models.TextField(default="")),
                ("query", models.JSONField(null=True)),
                ("moved", models.BigIntegerField(default=0)),
                ("skipped", models.BigIntegerField(default=0)),
                ("status", jobs.models.base.ExactTextField(max_length=16, null=True)),
                ("created_at", models.DateTimeField()),
                ("total", models.BigIntegerField(default=0)),
                ("problems", models.JSONField(default=dict)),
                ("left_out", models.JSONField(default=dict)),
                ("spread", models.DurationField(default=datetime.timedelta(0))),
                ("rest_until", models.DateTimeField(null=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
                "indexes": [
                    models.Index(
                        condition=models.Q(("status", "done"), _negated=True),
                        fields=["id"],
                        name="backwave_bulk_open",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="AuditedJob",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("job_id", models.BigIntegerField()),
                (
                    "audit",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="jobs",
                        to="backwave.audit",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
                "constraints": [
                    models.UniqueConstraint(
                        fields=("job_id", "audit"), name="backwave_auditedjob_once"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="BulkJob",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("job_id", models.BigIntegerField()),
                ("state", jobs.models.base.ExactTextField(max_length=16)),
                ("attempts", models.IntegerField()),
                (
                    "bulk",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="backwave.bulk",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
                "constraints": [
                    models.UniqueConstraint(fields=("bulk", "job_id"), name="backwave_bulkjob_once")
                ],
            },
        ),
    ]
