from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("backwave", "0006_index_format"),
    ]

    operations = [
        migrations.AddField(
            model_name="job",
            name="isolate",
            field=models.BooleanField(null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="worker_losses",
            field=models.IntegerField(null=True),
        ),
        migrations.AddField(
            model_name="worker",
            name="lease_expires_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="worker",
            name="status",
            field=models.JSONField(null=True),
        ),
    ]
