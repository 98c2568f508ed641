import django.db.models.deletion
from django.db import migrations, models

import jobs.models.base


class Migration(migrations.Migration):
    dependencies = [
        ("backwave", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="CeleryTask",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("task_id", jobs.models.base.ExactTextField(max_length=255)),
                ("nesting", models.IntegerField(default=0)),
                ("superseded", models.BooleanField(default=False)),
                ("declared", models.BooleanField(default=False)),
                ("runs", models.TextField(default="[]")),
                ("expires_at", models.DateTimeField(null=True)),
                ("revoking", models.BooleanField(default=False)),
                ("obstacle", jobs.models.base.ExactTextField(max_length=16, null=True)),
                ("later_tags", models.TextField(null=True)),
                ("_message", models.TextField(db_column="message", null=True)),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="celery_tasks",
                        to="backwave.job",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
                "indexes": [
                    models.Index(
                        condition=models.Q(("expires_at__isnull", False)),
                        fields=["expires_at"],
                        name="backwave_celery_expires",
                    ),
                    models.Index(
                        condition=models.Q(("revoking", True)),
                        fields=["id"],
                        name="backwave_celery_revoking",
                    ),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("task_id", "nesting"), name="backwave_celery_task_id"
                    )
                ],
            },
        ),
    ]
