from django.db import migrations, models

from jobs.migrations._operations import AddIndexWithoutBlocking


class Migration(migrations.Migration):
    atomic = False

    dependencies = [
        ("backwave", "0009_action_results"),
    ]

    operations = [
        AddIndexWithoutBlocking(
            "auditedjob", models.Index(name="backwave_auditedjob_audit", fields=["audit", "job_id"])
        ),
    ]
