import contextlib
import signal
import threading
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import call_command
from django.core.management.base import BaseCommand, CommandError

from backwave_dash.sample import child_worker, traffic
from backwave_dash.sample.incident import plant_regression
from backwave_dash.sample.jobs import QUEUES
from backwave_dash.sample.runs.jobs import start_runs
from backwave_dash.sample.seeding import NotEmpty, seed_jobs
from backwave_dash.sample.watching import save_view_and_alerts
from backwave_dash.server import listen

HOST = "127.0.0.1"
JOBS = 20_000


class Command(BaseCommand):
    help = (
        "Serves the dashboard over sample jobs that a real worker is running. "
        "Its data stays in ./backwave-demo, or in BACKWAVE_DEMO_DIR."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--port", type=int, default=8000, metavar="P", help="default: 8000")

    def handle(self, *, port: int, verbosity: int, **options: Any) -> None:
        if settings.ROOT_URLCONF != "backwave_dash.sample.urls":
            raise CommandError("The demo needs settings of its own. Run: backwave-dash demo")
        try:
            # First, so that a busy port is reported before any waiting.
            server = listen(HOST, port)
        except CommandError as error:
            raise CommandError(f"{error} Choose another with --port.") from None
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.default_int_handler)

        with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as running:
            call_command("migrate", verbosity=0)
            try:
                plant_regression(seed_jobs(JOBS, progress=verbosity > 0))
                save_view_and_alerts()
                start_runs()
            except NotEmpty:
                traffic.skip_downtime()
            worker = child_worker.start("--queues", ",".join(QUEUES), "--grace", "5")
            # Closes the worker's input, and waits for it to finish its jobs.
            running.callback(worker.communicate)
            stop = threading.Event()
            running.callback(stop.set)
            threading.Thread(target=traffic.enqueue_continuously, args=[stop], daemon=True).start()

            folder = settings.DATABASES["default"]["NAME"].parent
            self.stdout.write(f"The demo is at http://{HOST}:{port}/ and Ctrl-C stops it.")
            self.stdout.write(f"To start afresh, delete {folder}")
            self.stdout.flush()
            server.run()
        self.stdout.write("The demo has stopped.")
