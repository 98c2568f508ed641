from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("backwave", "0015_celery_publications_and_workers"),
    ]

    operations = [
        migrations.AlterModelOptions(
            name="job",
            options={
                "base_manager_name": "objects",
                "default_permissions": ("view",),
                "permissions": [
                    ("view_sensitive_data", "Can view payloads, output and error text"),
                    ("requeue_job", "Can requeue jobs and run them now"),
                    ("cancel_job", "Can cancel jobs"),
                    ("pause_queue", "Can pause and resume queues"),
                    ("view_audit", "Can view the audit log"),
                    ("edit_job", "Can requeue a dead letter with other arguments"),
                ],
            },
        ),
        migrations.AddField(
            model_name="attempt",
            name="_log",
            field=models.TextField(db_column="log", null=True),
        ),
        migrations.AddField(
            model_name="attempt",
            name="progress_done",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="attempt",
            name="progress_total",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="parent_id",
            field=models.BigIntegerField(null=True),
        ),
    ]
