from django.db import migrations, models

from jobs.migrations._operations import AddIndexWithoutBlocking


class Migration(migrations.Migration):
    atomic = False

    dependencies = [
        ("backwave", "0007_executors"),
    ]

    operations = [
        AddIndexWithoutBlocking(
            model_name="job",
            index=models.Index(
                condition=models.Q(
                    ("attempts__gte", 0), ("engine", "backwave"), ("state", "scheduled")
                ),
                fields=["due_at", "id"],
                name="backwave_job_oldest_due",
            ),
        ),
    ]
