from django.db import migrations, models

from jobs.migrations._operations import AddIndexWithoutBlocking


class Migration(migrations.Migration):
    atomic = False

    dependencies = [
        ("backwave", "0016_what_a_job_did"),
    ]

    operations = [
        AddIndexWithoutBlocking(
            model_name="job",
            index=models.Index(
                condition=models.Q(("parent_id__isnull", False)),
                fields=["parent_id", "id"],
                name="backwave_job_parent",
            ),
        ),
    ]
