from django.db import migrations, models

import jobs.models.base


class Migration(migrations.Migration):
    dependencies = [
        ("backwave", "0028_incidents"),
    ]

    operations = [
        migrations.CreateModel(
            name="StoredSearch",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created_at", models.DateTimeField(db_index=True)),
                ("within", models.JSONField()),
                ("total", models.BigIntegerField()),
                ("scanned", models.BigIntegerField(default=0)),
                ("matches", models.BigIntegerField(default=0)),
                ("unreadable", models.BigIntegerField(default=0)),
                ("is_done", models.BooleanField(default=False)),
                ("job_ids", models.BinaryField()),
                ("before", models.BigIntegerField(null=True)),
                ("query", models.JSONField(null=True)),
                ("_text", models.TextField(db_column="text", null=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.AlterModelOptions(
            name="job",
            options={
                "base_manager_name": "objects",
                "default_permissions": ("view",),
                "permissions": [
                    ("view_sensitive_data", "Can view payloads, output and error text"),
                    ("view_errors", "Can view error text and logs"),
                    ("requeue_job", "Can requeue jobs and run them now"),
                    ("cancel_job", "Can cancel jobs"),
                    ("pause_queue", "Can pause and resume queues"),
                    ("view_audit", "Can view the audit log"),
                    ("edit_job", "Can requeue a dead letter with other arguments"),
                    ("erase_job", "Can erase jobs"),
                ],
            },
        ),
        migrations.AddField(
            model_name="attempt",
            name="is_erased",
            field=models.BooleanField(null=True),
        ),
        migrations.CreateModel(
            name="Erasure",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("job_id", models.BigIntegerField(db_index=True)),
                ("is_running", models.BooleanField(default=False)),
                ("task_digest", jobs.models.base.ExactTextField(max_length=32, null=True)),
                ("publication", jobs.models.base.ExactTextField(max_length=32, null=True)),
                ("revoking", jobs.models.base.ExactTextField(max_length=255, null=True)),
                ("expires_at", models.DateTimeField(db_index=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
                "indexes": [
                    models.Index(fields=["task_digest"], name="backwave_erasure_task"),
                    models.Index(
                        condition=models.Q(("is_running", True)),
                        fields=["id"],
                        name="backwave_erasure_running",
                    ),
                ],
            },
        ),
    ]
