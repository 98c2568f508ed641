"""Hears PostgreSQL say that a job is due. Polling covers whatever it misses."""

import logging
import threading
from collections.abc import Callable

from jobs import db
from jobs.store.wake import CHANNEL
from jobs.worker.connections import Outage, own_connection

logger = logging.getLogger("jobs.worker")


def listen(wake: Callable[[], None], done: threading.Event) -> None:
    outage = Outage("listen for new jobs")
    with own_connection():
        while not done.is_set():
            try:
                connection = db.connection()
                with connection.cursor() as cursor:
                    # A pooler makes up the pid that it reports. LISTEN would stay on a connection
                    # that it hands to others, in whose memory the notifications would pile up.
                    cursor.execute("SELECT pg_backend_pid()")
                    if cursor.fetchone()[0] != connection.connection.info.backend_pid:
                        logger.info("The database is behind a pooler, so this worker only polls.")
                        return
                    cursor.execute(f"LISTEN {CHANNEL}")
                outage.ended()
                wake()
                while not done.is_set():
                    for _ in connection.connection.notifies(timeout=0.2):
                        wake()
            except Exception as error:
                done.wait(outage.failed(error))
