"""Listening for PostgreSQL's notification that a job is due. Polling covers whatever it misses."""

import logging
import threading
from collections.abc import Callable

from jobs import db
from jobs.db.dedicated import dedicated_connection, is_behind_pooler
from jobs.db.outage import Outage

logger = logging.getLogger("jobs.worker")


def listen(wake: Callable[[], None], done: threading.Event) -> None:
    outage = Outage("listen for new jobs")
    with dedicated_connection():
        while not done.is_set():
            try:
                # Behind a pooler, LISTEN would stay on a connection that is handed to others.
                if is_behind_pooler():
                    logger.info("The database is behind a pooler, so this worker only polls.")
                    return
                connection = db.connection()
                with connection.cursor() as cursor:
                    cursor.execute("LISTEN backwave_jobs")
                outage.ended()
                wake()
                while not done.is_set():
                    for _ in connection.connection.notifies(timeout=0.2):
                        wake()
            except Exception as error:
                done.wait(outage.failed(error))
