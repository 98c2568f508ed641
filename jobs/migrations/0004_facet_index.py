from django.db import migrations, models

import jobs.models.base


class Migration(migrations.Migration):
    dependencies = [
        ("backwave", "0003_operations"),
    ]

    operations = [
        migrations.CreateModel(
            name="IndexLog",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("job_ids", models.TextField()),
                ("tags_removed", models.BooleanField()),
            ],
            options={
                "db_table": "backwave_index_log",
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="IndexVersion",
            fields=[
                ("version", models.BigIntegerField(primary_key=True, serialize=False)),
                ("unbuilt_from", models.BigIntegerField(null=True)),
                ("identifiers", models.TextField()),
            ],
            options={
                "db_table": "backwave_index_version",
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="IndexBitmap",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("block", models.BigIntegerField()),
                ("dimension", jobs.models.base.ExactTextField(max_length=16)),
                ("key", jobs.models.base.ExactTextField(max_length=100)),
                ("value", jobs.models.base.ExactTextField(max_length=500)),
                ("job_ids", models.BinaryField()),
                ("size", models.IntegerField()),
                ("version", models.BigIntegerField()),
            ],
            options={
                "db_table": "backwave_index_bitmap",
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
                "indexes": [models.Index(fields=["version", "id"], name="backwave_index_changed")],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("block", "dimension", "key", "value"), name="backwave_index_term"
                    )
                ],
            },
        ),
    ]
