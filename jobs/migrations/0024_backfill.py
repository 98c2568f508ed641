"""Lists, once, the jobs of 0.1.0 that still lack their fingerprints or timings."""

from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.models import F, Q

LACKS_FINGERPRINT = Q(error_type__isnull=False, fingerprint__isnull=True)
UNTIMED = Q(timed_attempts__isnull=True, attempts__gt=0) | Q(attempts__gt=F("timed_attempts"))
UNTIMED_BEFORE = Q(timed_attempts=None, attempts__gt=1) | Q(attempts__gt=F("timed_attempts") + 1)


def list_jobs(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    jobs = apps.get_model("backwave", "Job").objects.values("id")
    attempts = apps.get_model("backwave", "Attempt").objects.values("job")
    # Each part reads one small index.
    ids = attempts.filter(LACKS_FINGERPRINT).union(
        jobs.filter(LACKS_FINGERPRINT),
        jobs.filter(~Q(state="running") & UNTIMED),
        jobs.filter(UNTIMED_BEFORE, state="running"),
    )
    select, parameters = ids.query.get_compiler(connection=editor.connection).as_sql()
    editor.execute(f"INSERT INTO backwave_backfill (job_id) {select}", parameters)


def forget_workers(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    """Those of 0.1.0 have stopped by now, but a killed one's row counts until it expires."""
    editor.execute("DELETE FROM backwave_worker WHERE status IS NULL")


class Migration(migrations.Migration):
    dependencies = [
        ("backwave", "0023_index_segments"),
    ]

    operations = [
        migrations.CreateModel(
            name="Backfill",
            fields=[("job_id", models.BigIntegerField(primary_key=True, serialize=False))],
            options={"abstract": False, "default_permissions": (), "base_manager_name": "objects"},
        ),
        migrations.RunPython(list_jobs, migrations.RunPython.noop),
        migrations.RunPython(forget_workers, migrations.RunPython.noop),
    ]
