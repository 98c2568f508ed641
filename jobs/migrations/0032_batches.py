from django.db import migrations, models

import jobs.models.base


class Migration(migrations.Migration):
    dependencies = [
        ("backwave", "0031_order_indexes"),
    ]

    operations = [
        migrations.CreateModel(
            name="StoredBatch",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", jobs.models.base.ExactTextField(max_length=200)),
                ("parent_id", models.BigIntegerField(null=True)),
                ("root_id", models.BigIntegerField(null=True)),
                ("depth", models.IntegerField()),
                ("callback", jobs.models.base.ExactTextField(max_length=16, null=True)),
                ("tags", models.JSONField()),
                ("is_empty", models.BooleanField()),
                ("enqueued_at", models.DateTimeField()),
                ("state", jobs.models.base.ExactTextField(max_length=16)),
                ("finished_at", models.DateTimeField(null=True)),
                ("is_cancelled", models.BooleanField(default=False)),
                ("cancel_id", models.BigIntegerField(null=True)),
                ("gone", models.JSONField(default=dict)),
                ("is_spoilt", models.BooleanField(default=False)),
                ("callbacks", models.JSONField()),
                ("_on_success", models.TextField(db_column="on_success", null=True)),
                ("_on_finish", models.TextField(db_column="on_finish", null=True)),
            ],
            options={
                "db_table": "backwave_batch",
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.AddField(
            model_name="job",
            name="batch_id",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="callback",
            field=jobs.models.base.ExactTextField(max_length=16, null=True),
        ),
        migrations.AddIndex(
            model_name="storedbatch",
            index=models.Index(fields=["state", "id"], name="backwave_batch_state"),
        ),
        migrations.AddIndex(
            model_name="storedbatch",
            index=models.Index(
                condition=models.Q(("parent_id__isnull", False)),
                fields=["parent_id", "state", "id"],
                name="backwave_batch_inner",
            ),
        ),
        migrations.AddIndex(
            model_name="storedbatch",
            index=models.Index(
                condition=models.Q(("cancel_id__isnull", False)),
                fields=["id"],
                name="backwave_batch_cancelling",
            ),
        ),
        migrations.AddIndex(
            model_name="storedbatch",
            index=models.Index(
                condition=models.Q(
                    ("is_empty", True), models.Q(("state", "running"), _negated=True)
                ),
                fields=["finished_at"],
                name="backwave_batch_empty",
            ),
        ),
    ]
