from django.db import migrations, models

from jobs.migrations._operations import AddIndexWithoutBlocking


class Migration(migrations.Migration):
    atomic = False

    dependencies = [("backwave", "0032_batches")]

    operations = [
        AddIndexWithoutBlocking(
            model_name="job",
            index=models.Index(
                condition=models.Q(("batch_id__isnull", False)),
                fields=["batch_id", "state", "id"],
                name="backwave_job_batch",
            ),
        ),
    ]
