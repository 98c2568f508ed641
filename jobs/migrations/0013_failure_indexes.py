from django.db import migrations
from django.db.models import Index, Q

from jobs.migrations._operations import AddIndexWithoutBlocking

HAS = Q(fingerprint__isnull=False)
LACKS = Q(error_type__isnull=False, fingerprint__isnull=True)
STALE = Q(error_type__isnull=True, fingerprint__isnull=False)
HISTORY = ["job", "dead_lettered"]


class Migration(migrations.Migration):
    atomic = False

    dependencies = [
        ("backwave", "0012_failures"),
    ]

    operations = [
        AddIndexWithoutBlocking(
            "job",
            Index(name="backwave_job_fingerprint", fields=["fingerprint", "id"], condition=HAS),
        ),
        AddIndexWithoutBlocking(
            "job", Index(name="backwave_job_to_fingerprint", fields=["id"], condition=LACKS | STALE)
        ),
        AddIndexWithoutBlocking(
            "attempt",
            Index(
                name="backwave_attempt_failed",
                fields=["failed_at", "fingerprint", *HISTORY],
                condition=Q(failed_at__isnull=False),
            ),
        ),
        AddIndexWithoutBlocking(
            "attempt",
            Index(
                name="backwave_attempt_fingerprint",
                fields=["fingerprint", "failed_at", *HISTORY],
                condition=HAS,
            ),
        ),
        AddIndexWithoutBlocking(
            "attempt", Index(name="backwave_attempt_to_backfill", fields=["job"], condition=LACKS)
        ),
    ]
