from django.db import migrations, models

from jobs.models.base import ExactTextField


class Migration(migrations.Migration):
    dependencies = [
        ("backwave", "0011_index_changes"),
    ]

    operations = [
        migrations.CreateModel(
            name="FailureRecord",
            fields=[
                ("fingerprint", ExactTextField(max_length=16, primary_key=True, serialize=False)),
                ("wire_name", ExactTextField(max_length=200)),
                ("error_type", ExactTextField(max_length=300)),
                ("location", ExactTextField(max_length=300, null=True)),
                ("created_at", models.DateTimeField()),
                ("backfilled", models.BooleanField(default=False)),
                ("status", ExactTextField(default="open", max_length=16)),
                ("resolved_at", models.DateTimeField(null=True)),
                ("saved_first_at", models.DateTimeField(null=True)),
                ("saved_last_at", models.DateTimeField(null=True)),
                ("saved_regressed_at", models.DateTimeField(null=True)),
            ],
            options={
                "db_table": "backwave_failure",
                "permissions": [("resolve_failure", "Can resolve, mute and reopen failures")],
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
                "indexes": [
                    models.Index(name="backwave_failure_new", fields=["wire_name", "created_at"])
                ],
            },
        ),
        # In the order in which writers lock the tables.
        migrations.AddField("job", "fingerprint", ExactTextField(max_length=16, null=True)),
        migrations.AddField("attempt", "fingerprint", ExactTextField(max_length=16, null=True)),
        migrations.AddField("attempt", "failed_at", models.DateTimeField(null=True)),
        migrations.AddField("attempt", "dead_lettered", models.BooleanField(null=True)),
        migrations.AddField("audit", "fingerprint", ExactTextField(max_length=16, null=True)),
    ]
