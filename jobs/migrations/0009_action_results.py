from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("backwave", "0008_oldest_due_index"),
    ]

    operations = [
        migrations.AddField("audit", "asked_to_stop", models.BigIntegerField(null=True)),
        migrations.AddField("bulk", "asked_to_stop", models.BigIntegerField(null=True)),
        migrations.AddField("bulkjob", "time", models.DateTimeField(null=True)),
    ]
