from django.db import migrations, models

import jobs.models.base


class Migration(migrations.Migration):
    dependencies = [
        ("backwave", "0029_searches_and_erasures"),
    ]

    operations = [
        migrations.CreateModel(
            name="Pause",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("field", jobs.models.base.ExactTextField(max_length=16)),
                ("value", jobs.models.base.ExactTextField(max_length=300)),
                ("paused_at", models.DateTimeField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.AddField(
            model_name="job",
            name="deadline",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="fair_key",
            field=jobs.models.base.ExactTextField(max_length=200, null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="freed_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="is_ahead",
            field=models.BooleanField(null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="is_debounced",
            field=models.BooleanField(null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="lane",
            field=jobs.models.base.ExactTextField(
                db_default=models.Value("100"), max_length=203, null=True
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="paused_by",
            field=jobs.models.base.ExactTextField(max_length=300, null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="priority",
            field=models.IntegerField(db_default=models.Value(0), null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="returns",
            field=models.IntegerField(null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="timeout",
            field=models.FloatField(null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="waits_for",
            field=jobs.models.base.ExactTextField(
                db_default=models.Value("time"), max_length=16, null=True
            ),
        ),
        migrations.AddField(
            model_name="limitkey",
            name="turn",
            field=jobs.models.base.ExactTextField(max_length=300, null=True),
        ),
        migrations.AddField(
            model_name="schedule",
            name="order",
            field=models.JSONField(null=True),
        ),
        migrations.AddConstraint(
            model_name="pause",
            constraint=models.UniqueConstraint(fields=("field", "value"), name="backwave_pause_of"),
        ),
    ]
