"""Cleaning up a thread's database connections between jobs."""

import threading
from contextlib import suppress

from django.db import Error, connections, reset_queries
from django.db.backends.signals import connection_created
from django.dispatch import receiver


class _ThreadState(threading.local):
    has_connected = False


_thread = _ThreadState()


@receiver(connection_created)
def _note_connection(**kwargs: object) -> None:
    _thread.has_connected = True


def recycle_connections() -> None:
    """Do between jobs what Django does between requests, and never reuse a dead connection."""
    if not _thread.has_connected:  # Asking Django would add a tenth to the time of a short job.
        return
    reset_queries()
    for connection in connections.all(initialized_only=True):
        with suppress(Error):
            if connection.in_atomic_block:
                # A handler left a transaction open, which the next job must not inherit.
                del connections[connection.alias]
                connection.close()
            elif connection.connection is not None:
                connection.health_check_enabled = True
                connection.close_if_unusable_or_obsolete()
