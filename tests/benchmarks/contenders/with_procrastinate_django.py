from django.core.management import call_command, execute_from_command_line
from django.db import connection

from tests.benchmarks.contenders import meter, project


def handler():
    meter.work()


class ProcrastinateInDjango:
    """With a plain handler, which may use the ORM."""

    def __init__(self, url):
        project.set_up(url, ["procrastinate.contrib.django"])
        from procrastinate.contrib.django import app

        self.task = app.task(name="work")(handler)

    def connect(self):
        connection.ensure_connection()

    def install(self):
        call_command("migrate", verbosity=0)

    def enqueue_many(self, count):
        self.task.batch_defer(*[{}] * count)

    def work(self, concurrency):
        command = ["manage.py", "procrastinate", "worker", f"--concurrency={concurrency}"]
        execute_from_command_line(command)


if __name__ == "__main__":
    meter.main(ProcrastinateInDjango)
