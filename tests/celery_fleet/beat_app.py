"""What ``celery beat`` loads: the fleet's app, with two tagged entries."""

from jobs import JobTags
from jobs.integrations.celery import with_tags
from tests.celery_fleet.tasks import add
from tests.celery_fleet.worker import app

tags = JobTags.EMPTY.with_tag("tenant", "42")
options = {"queue": "by-option", "tags": tags}
app.conf.beat_schedule = {
    "a": {"task": add.name, "args": [1, 2], "schedule": 1, "options": options}
}
app.add_periodic_task(1, with_tags(add.s(1, 2).set(queue="by-signature"), tags), name="b")
