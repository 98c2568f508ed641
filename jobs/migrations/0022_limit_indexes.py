from django.db import migrations
from django.db.models import Index, Q

from jobs.migrations._operations import AddIndexWithoutBlocking


class Migration(migrations.Migration):
    atomic = False

    dependencies = [
        ("backwave", "0021_schedules_and_keys"),
    ]

    operations = [
        AddIndexWithoutBlocking(
            "job",
            Index(
                name="backwave_job_limited",
                fields=["limit_key", "state", "due_at", "id"],
                condition=Q(
                    limit_key__isnull=False, held_since__isnull=True, finished_at__isnull=True
                ),
            ),
        ),
        AddIndexWithoutBlocking(
            "job",
            Index(
                name="backwave_job_held",
                fields=["limit_key", "held_since", "id"],
                condition=Q(state="scheduled", held_since__isnull=False),
            ),
        ),
    ]
