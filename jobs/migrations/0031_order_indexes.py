from typing import Any

from django.db import migrations, models
from django.db.models.functions import Coalesce

from jobs.migrations._operations import AddIndexWithoutBlocking, RemoveIndexWithoutBlocking


def convert_holds(apps: Any, schema_editor: Any) -> None:
    """A held job had its due time in held_since. Each batch is a transaction of its own."""
    jobs = apps.get_model("backwave", "Job").objects.using(schema_editor.connection.alias)
    held = jobs.filter(state="scheduled", held_since__isnull=False)
    while ids := list(held.order_by("limit_key").values_list("id", flat=True)[:1000]):
        held.filter(id__in=ids).update(
            due_at=models.F("held_since"), held_since=None, waits_for="limit"
        )


class Migration(migrations.Migration):
    atomic = False

    dependencies = [("backwave", "0030_order")]

    operations = [
        migrations.RunPython(convert_holds, migrations.RunPython.noop, hints={"model_name": "job"}),
        AddIndexWithoutBlocking(
            model_name="job",
            index=models.Index(
                condition=models.Q(("finished_at__isnull", True), ("is_debounced__isnull", False)),
                fields=["unique_key", "id"],
                name="backwave_job_debounced",
            ),
        ),
        AddIndexWithoutBlocking(
            model_name="job",
            index=models.Index(
                condition=models.Q(("state", "scheduled"), ("deadline__isnull", False)),
                fields=["deadline"],
                name="backwave_job_expires",
            ),
        ),
        AddIndexWithoutBlocking(
            model_name="job",
            index=models.Index(
                condition=models.Q(
                    ("state", "scheduled"), ("engine", "backwave"), ("waits_for", "worker")
                ),
                fields=["lane", "due_at", "id"],
                name="backwave_job_lane",
            ),
        ),
        AddIndexWithoutBlocking(
            model_name="job",
            index=models.Index(
                condition=models.Q(
                    ("state", "scheduled"),
                    ("waits_for__in", ["worker", "limit"]),
                    ("limit_key__isnull", False),
                ),
                fields=["limit_key", "queue", "lane", "due_at", "id"],
                name="backwave_job_line",
            ),
        ),
        AddIndexWithoutBlocking(
            model_name="job",
            index=models.Index(
                condition=models.Q(("state", "scheduled"), ("waits_for", "pause")),
                fields=["paused_by", "due_at", "id"],
                name="backwave_job_paused",
            ),
        ),
        AddIndexWithoutBlocking(
            model_name="job",
            index=models.Index(
                condition=models.Q(
                    ("state", "scheduled"), ("engine", "backwave"), ("waits_for", "worker")
                ),
                fields=["queue", "lane", "due_at", "id"],
                name="backwave_job_queue_lane",
            ),
        ),
        RemoveIndexWithoutBlocking(
            model_name="job",
            name="backwave_job_due",
        ),
        AddIndexWithoutBlocking(
            model_name="job",
            index=models.Index(
                models.F("engine"),
                models.F("queue"),
                models.F("waits_for"),
                Coalesce("freed_at", "due_at"),
                condition=models.Q(("state", "scheduled")),
                name="backwave_job_due",
            ),
        ),
        RemoveIndexWithoutBlocking(
            model_name="job",
            name="backwave_job_oldest_due",
        ),
        AddIndexWithoutBlocking(
            model_name="job",
            index=models.Index(
                condition=models.Q(("state", "scheduled")),
                fields=["engine", "waits_for", "due_at", "id"],
                name="backwave_job_oldest_due",
            ),
        ),
    ]
