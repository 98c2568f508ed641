"""The thread that fires the schedules in a worker's code. Without any, it ends at once."""

import threading
from collections.abc import Callable

from jobs import db
from jobs.db.dedicated import dedicated_connection
from jobs.db.outage import Outage
from jobs.schedules.adopting import adopt
from jobs.schedules.declarations import declared
from jobs.schedules.firing import fire_due, seconds_until_due

# The longest sleep, after which it sees a resumed schedule or another worker's declaration.
INTERVAL = 1.0
# The shortest, which applies while another worker is firing a tick.
MIN_INTERVAL = 0.05


class Scheduler:
    def __init__(self, worker: str, wake: Callable[[], None]) -> None:
        self._worker = worker
        self._wake = wake
        self._outage = Outage("fire schedules")

    def run(self, done: threading.Event) -> None:
        if declared:
            with dedicated_connection():
                while not done.is_set():
                    done.wait(self._round(is_burst=False))

    def run_once(self) -> None:
        """For a burst, which would never end if ticks went on adding jobs."""
        if declared:
            with dedicated_connection():
                self._round(is_burst=True)

    def _round(self, *, is_burst: bool) -> float:
        """Returns the seconds until the next."""
        try:
            db.connection().queries_log.clear()
            if not adopt(self._worker, needs_heartbeat=not is_burst):
                return MIN_INTERVAL
            if fire_due(declared):
                self._wake()
            wait = seconds_until_due(declared)
        except Exception as error:
            return self._outage.failed(error)
        self._outage.ended()
        return min(max(wait, MIN_INTERVAL), INTERVAL)
