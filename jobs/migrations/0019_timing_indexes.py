from django.db import migrations
from django.db.models import F, Index, Q

from jobs.migrations._operations import AddIndexWithoutBlocking

UNTIMED = Q(timed_attempts__isnull=True, attempts__gt=0) | Q(attempts__gt=F("timed_attempts"))


class Migration(migrations.Migration):
    atomic = False

    dependencies = [
        ("backwave", "0018_timings"),
    ]

    operations = [
        AddIndexWithoutBlocking(
            "job",
            Index(
                name="backwave_job_to_time", fields=["id"], condition=~Q(state="running") & UNTIMED
            ),
        ),
        AddIndexWithoutBlocking(
            "attempt",
            Index(
                name="backwave_attempt_release",
                fields=["release", "failed_at", "job"],
                condition=Q(failed_at__isnull=False, release__isnull=False),
            ),
        ),
        AddIndexWithoutBlocking(
            "indexbitmap",
            Index(name="backwave_index_group", fields=["dimension", "key", "value", "block"]),
        ),
    ]
