from django.db import migrations, models

import jobs.models.base


class Migration(migrations.Migration):
    dependencies = [
        ("backwave", "0027_sign_in_tries"),
    ]

    operations = [
        migrations.CreateModel(
            name="PrunedUntil",
            fields=[
                (
                    "state",
                    jobs.models.base.ExactTextField(
                        max_length=16, primary_key=True, serialize=False
                    ),
                ),
                ("time", models.DateTimeField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.AddField(
            model_name="alert",
            name="incident",
            field=jobs.models.base.ExactTextField(max_length=64, null=True),
        ),
        migrations.AddField(
            model_name="alert",
            name="window_since",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="alertmessage",
            name="tries",
            field=models.JSONField(null=True),
        ),
    ]
