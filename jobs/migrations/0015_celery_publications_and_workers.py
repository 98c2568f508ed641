from django.db import migrations, models

import jobs.models.base


class Migration(migrations.Migration):
    dependencies = [
        ("backwave", "0014_celery_id_index"),
    ]

    operations = [
        migrations.CreateModel(
            name="CeleryWorker",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", jobs.models.base.ExactTextField(max_length=300, unique=True)),
                ("queues", models.JSONField(default=list)),
                ("concurrency", models.IntegerField()),
                ("stopping", models.BooleanField(default=False)),
                ("started_at", models.DateTimeField()),
                ("seen_at", models.DateTimeField()),
                ("expires_at", models.DateTimeField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.RemoveConstraint(
            model_name="celerytask",
            name="backwave_celery_task_id",
        ),
        migrations.AddField(
            model_name="celerytask",
            name="publication",
            field=jobs.models.base.ExactTextField(max_length=32, null=True),
        ),
    ]
