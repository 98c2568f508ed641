from django.db import migrations

import jobs.models.base


class Migration(migrations.Migration):
    dependencies = [
        ("backwave", "0005_celery_functions"),
    ]

    operations = [
        migrations.AddField(
            model_name="indexversion",
            name="format",
            field=jobs.models.base.ExactTextField(max_length=16, null=True),
        ),
        migrations.AddField(
            model_name="worker",
            name="index_format",
            field=jobs.models.base.ExactTextField(max_length=16, null=True),
        ),
    ]
