"""The project's WSGI application on waitress."""

import os
from typing import Any

from django.core.management import CommandError
from django.core.wsgi import get_wsgi_application
from waitress.server import BaseWSGIServer, MultiSocketServer, create_server

THREADS = 8
MAX_BODY_BYTES = 32 * 1024 * 1024


def listen(host: str, port: int, **options: Any) -> BaseWSGIServer | MultiSocketServer:
    """Bind the port. Then ``run()`` serves until ``KeyboardInterrupt`` or ``SystemExit``."""
    if not 0 < port < 2**16:
        raise CommandError(f"A port is a number from 1 to 65535, not {port}.")
    application = get_wsgi_application()
    options = {"threads": THREADS, "max_request_body_size": MAX_BODY_BYTES} | options
    try:
        return create_server(application, host=host, port=port, ident="", **options)
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise CommandError(f"Cannot listen on {host}, port {port}: {reason}.") from None
    except ValueError as error:
        raise CommandError(f"Cannot listen on {host}, port {port}: {error}") from None
