"""The thread with which one worker at a time checks alerts and sends their messages."""

import threading
import time
from collections.abc import Callable

from django.db.models import Exists, OuterRef

from jobs import db
from jobs.alerts.checking import AlertChange, announce_alerts, check_alerts
from jobs.alerts.delivery import Sender
from jobs.conf import config
from jobs.db.dedicated import dedicated_connection
from jobs.db.outage import Outage
from jobs.models import AlertChecker, Worker
from jobs.monitor.selection import free_memory

WAKE_INTERVAL = 1.0
# Seconds that a stopping worker waits for messages that are on their way.
LAST_SENDS = 8.0


class Alerting:
    """The duty stays with a worker for as long as it lives, so only one loads the facet index."""

    def __init__(self, worker: str, announce: Callable[[list[AlertChange]], None]) -> None:
        self._worker = worker
        self._announce = announce
        self._sender = Sender()
        self._was_on_duty = False
        self._check_at = 0.0
        self._outage = Outage("check or send alerts")

    def run(self, done: threading.Event, *, first_wait: float = 0) -> None:
        interval = min(WAKE_INTERVAL, config().alert_interval.total_seconds())
        done.wait(first_wait)
        with dedicated_connection():
            while not done.is_set():
                if self._guarded(lambda: self._step(done)):
                    self._sender.wait(interval)
                else:
                    done.wait(interval)
            if self._sender.is_sending:
                self._send_for_a_while(self._sender.record_ended)

    def finish_burst(self) -> None:
        """One round after the last job. No lease is left to delay, so receivers run here."""

        def check() -> bool:
            if not self._take_duty(must_be_alive=False):
                return False
            self._announce = announce_alerts
            self._check(lambda: True)
            return True

        with dedicated_connection():
            if self._guarded(check):
                self._send_for_a_while(self._sender.step)

    def _guarded(self, step: Callable[[], bool]) -> bool:
        db.connection().queries_log.clear()
        try:
            result = step()
        except Exception as error:
            self._outage.failed(error)
            return False
        self._outage.ended()
        return result

    def _step(self, done: threading.Event) -> bool:
        """True while a message is on its way."""
        if not self._take_duty():
            return self._sender.record_ended()
        if time.monotonic() >= self._check_at:
            self._check(lambda: not done.is_set())
        return self._sender.step()

    def _check(self, should_go_on: Callable[[], bool]) -> None:
        started = time.monotonic()
        for changes in check_alerts(should_go_on):
            if changes:
                self._announce(changes)
                # A slow rule later in the round must not hold this message back.
                self._sender.step()
        if should_go_on():
            with db.writing():
                AlertChecker.objects.filter(worker=self._worker).update(checked_at=db.now())
        self._check_at = started + config().alert_interval.total_seconds()

    def _take_duty(self, *, must_be_alive: bool = True) -> bool:
        alive = Worker.objects.filter(expires_at__gt=db.now())
        row = AlertChecker.objects.annotate(is_alive=Exists(alive.filter(name=OuterRef("worker"))))
        holder, is_alive = row.values_list("worker", "is_alive").first() or (None, False)
        is_mine = holder == self._worker
        if not (
            is_mine or is_alive or (must_be_alive and not alive.filter(name=self._worker).exists())
        ):
            with db.writing():
                AlertChecker.objects.bulk_create(
                    [AlertChecker(id=1, worker="")], ignore_conflicts=True
                )
                taken = AlertChecker.objects.filter(worker=holder or "").update(worker=self._worker)
            is_mine = bool(taken)
        if self._was_on_duty and not is_mine:
            free_memory()
        self._was_on_duty = is_mine
        return is_mine

    def _send_for_a_while(self, step: Callable[[], bool]) -> None:
        deadline = time.monotonic() + LAST_SENDS
        while self._guarded(step) and time.monotonic() < deadline:
            self._sender.wait(WAKE_INTERVAL)
