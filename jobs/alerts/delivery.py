"""Sending stored messages until each recipient has accepted them. Each has a thread of its own."""

import logging
import threading
import time
from concurrent.futures import Future, wait
from dataclasses import dataclass
from datetime import timedelta

from django.db import connections

from jobs import db
from jobs.alerts import channels
from jobs.alerts.channels import ACCEPTED, Recipient
from jobs.alerts.content import Content
from jobs.codec.encoding import error_type_of
from jobs.models import AlertMessage

logger = logging.getLogger("jobs.alerts")

# Seconds. The delay doubles with each failure.
FIRST_DELAY, LONGEST_DELAY = 1.0, 300.0
# Seconds until a send is given up although its server never fell silent.
SEND_LIMIT = 120.0
# It stands for the recipients of a channel that this process does not know.
_NOBODY = ""


@dataclass(frozen=True, slots=True)
class _Send:
    message_id: int
    started: float
    result: Future[None]


class Sender:
    """Only one process at a time may use one, or messages are sent twice."""

    def __init__(self) -> None:
        self._sending: dict[tuple[str, str], _Send] = {}

    def step(self) -> bool:
        """Record the sends that have ended, and start those that are due. True if any runs."""
        self.record_ended()
        unsent = AlertMessage.objects.filter(next_try_at__isnull=False).defer("content")
        now, met, due = db.now(), set(), []
        for message in unsent.order_by("id"):
            if not (waiting := _waiting_for(message)):
                _record(message.id, {})  # The one that was missing has left the settings.
            for id in waiting:
                # A recipient gets an alert's messages in order. Nothing else waits behind one.
                if (line := (message.channel, id, message.alert)) not in met:
                    met.add(line)
                    is_first_try = id not in (message.tries or {})
                    if is_first_try or (message.next_try_at or now) <= now:
                        due.append((not is_first_try, message.next_try_at, message.id, id, message))
        for *_, id, message in sorted(due):
            if (channel := message.channel or "", id) not in self._sending:
                result = _start(message, channels.recipients(channel).get(id))
                self._sending[channel, id] = _Send(message.id, time.monotonic(), result)
        return self.is_sending

    def wait(self, seconds: float) -> None:
        """Until any send ends."""
        wait([each.result for each in self._sending.values()], seconds, "FIRST_COMPLETED")

    @property
    def is_sending(self) -> bool:
        return bool(self._sending)

    def record_ended(self) -> bool:
        """True if any send is still running."""
        for (channel, id), send in list(self._sending.items()):
            if send.result.done() or time.monotonic() > send.started + SEND_LIMIT:
                error = send.result.exception() if send.result.done() else TimeoutError()
                _record(send.message_id, {id: error_type_of(error) if error else ACCEPTED})
                del self._sending[channel, id]
        return self.is_sending


def _waiting_for(message: AlertMessage) -> list[str]:
    everyone = channels.recipients(message.channel or "") or [_NOBODY]
    return [id for id in everyone if (message.tries or {}).get(id) != ACCEPTED]


def _start(message: AlertMessage, recipient: Recipient | None) -> Future[None]:
    result: Future[None] = Future()
    stored = message.content

    def send() -> None:
        try:
            if not recipient:
                raise channels.UnknownChannel
            recipient.send(message.alert, Content.load(stored))
        except Exception as error:
            result.set_exception(error)
        else:
            result.set_result(None)
        finally:
            # A host's email backend may have used its database.
            connections.close_all()

    threading.Thread(target=send, name="backwave-send", daemon=True).start()
    return result


def _record(message_id: int, tries: dict[str, str]) -> None:
    with db.writing():
        row, now = AlertMessage.objects.filter(id=message_id), db.now()
        if not (message := row.select_for_update().defer("content").first()):
            return
        earlier, message.tries = message.tries or {}, (message.tries or {}) | tries
        row.update(tries=message.tries)
        if not _waiting_for(message):
            row.update(sent_at=now, next_try_at=None)
        for id, cause in tries.items():
            if cause != ACCEPTED and message.next_try_at:
                delay = min(FIRST_DELAY * 2 ** min(message.failures, 20), LONGEST_DELAY)
                later = now + timedelta(seconds=delay)
                row.update(failures=message.failures + 1, error_type=cause, next_try_at=later)
                if cause != earlier.get(id):
                    warning = "Channel %r did not take a message (%s). Trying again."
                    logger.warning(warning, message.channel, cause)
