from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("backwave", "0010_jobs_by_action"),
    ]

    operations = [
        migrations.AddField(
            model_name="indexlog",
            name="removed_keys",
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name="indexversion",
            name="job_ids",
            field=models.BinaryField(null=True),
        ),
    ]
