from django.db import migrations, models

from jobs.migrations._operations import AddIndexWithoutBlocking


class Migration(migrations.Migration):
    """The index comes first and apart, so that an interrupted build can be repeated."""

    atomic = False

    dependencies = [
        ("backwave", "0013_failure_indexes"),
    ]

    operations = [
        AddIndexWithoutBlocking(
            model_name="celerytask",
            index=models.Index(fields=["task_id"], name="backwave_celery_by_id"),
        ),
    ]
