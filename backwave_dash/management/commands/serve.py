import signal
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError

from backwave_dash.migration_check import migration_advice
from backwave_dash.server import THREADS, listen


class Command(BaseCommand):
    help = "Serve the dashboard on waitress, until Ctrl-C or SIGTERM."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="Default: %(default)s.")
        parser.add_argument("--port", type=int, default=8000, help="Default: %(default)s.")
        parser.add_argument("--threads", type=int, default=THREADS, help="Default: %(default)s.")
        parser.add_argument(
            "--trusted-proxy",
            metavar="IP",
            help="Believe X-Forwarded-For and X-Forwarded-Proto from this address; * for any.",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        if options["threads"] < 1:
            raise CommandError("--threads must be at least 1.")
        if settings.SECURE_SSL_REDIRECT and not options["trusted_proxy"]:
            raise CommandError(
                "BACKWAVE_URL is https, so a proxy is in front. Name its address in "
                "--trusted-proxy. Otherwise all visitors share it, and anyone can lock a user out."
            )
        if advice := migration_advice():
            raise CommandError(advice)
        adjustments = {
            "threads": options["threads"],
            "url_prefix": settings.FORCE_SCRIPT_NAME or "",
            # waitress speaks no TLS, so with an https address a proxy in front has ended it.
            # Assuming so saves a proxy that does not say so from an endless redirect.
            "url_scheme": "https" if settings.SECURE_SSL_REDIRECT else "http",
        }
        if proxy := options["trusted_proxy"]:
            adjustments["trusted_proxy"] = proxy
            adjustments["trusted_proxy_headers"] = {"x-forwarded-for", "x-forwarded-proto"}
        host, port = options["host"], options["port"]
        server = listen(host, port, **adjustments)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        self.stdout.write(f"Serving on http://{f'[{host}]' if ':' in host else host}:{port}/")
        self.stdout.flush()
        server.run()
