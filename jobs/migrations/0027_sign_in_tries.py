from django.db import migrations, models

import jobs.models.base


class Migration(migrations.Migration):
    dependencies = [
        ("backwave", "0026_edits_and_key_secret"),
    ]

    operations = [
        migrations.CreateModel(
            name="SignInTry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", jobs.models.base.ExactTextField(db_index=True, max_length=64)),
                ("address", jobs.models.base.ExactTextField(max_length=64)),
                ("at", models.DateTimeField(db_index=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
    ]
