from django.core.management import call_command
from django.db import connection, transaction

from tests.benchmarks.contenders import meter, project


def no_op(sent):
    meter.work(sent)


class DjangoTasksDb:
    """Its worker runs one job at a time."""

    def __init__(self, url):
        global no_op
        tasks = {"default": {"BACKEND": "django_tasks_db.DatabaseBackend"}}
        project.set_up(url, ["django_tasks", "django_tasks_db"], lasting=True, TASKS=tasks)
        from django_tasks import task

        no_op = task()(no_op)

    def connect(self):
        connection.ensure_connection()

    def install(self):
        call_command("migrate", verbosity=0)

    def enqueue_many(self, count):
        with transaction.atomic():
            for _ in range(count):
                no_op.enqueue(0)

    def work(self):
        call_command("db_worker", "--no-startup-delay", "--no-reload", verbosity=0)


if __name__ == "__main__":
    meter.main(DjangoTasksDb)
