"""Sending stored messages until they are accepted. Each channel has a thread of its own."""

import logging
import threading
import time
from collections import defaultdict
from concurrent.futures import Future, wait
from dataclasses import dataclass
from datetime import timedelta

from django.db import connections
from django.db.models import F, Min

from jobs import db
from jobs.alerts import channels, text
from jobs.alerts.content import Content
from jobs.codec.encoding import error_type_of
from jobs.models import AlertMessage

logger = logging.getLogger("jobs.alerts")

# Seconds. The delay doubles with each failure.
FIRST_DELAY, LONGEST_DELAY = 1.0, 300.0
# Seconds until a send counts as failed. Its thread cannot be stopped, and may yet succeed.
SEND_LIMIT = 60.0
# With this many such threads, a channel gets no further try until one has ended.
MAX_HUNG = 3


@dataclass(frozen=True, slots=True)
class _Send:
    message: AlertMessage
    started: float
    result: Future[None]


class Sender:
    """Only one process at a time may use one, or messages are sent twice."""

    def __init__(self) -> None:
        self._sending: dict[str, _Send] = {}
        self._hung: defaultdict[str, list[Future[None]]] = defaultdict(list)

    def step(self) -> bool:
        """Record the sends that have ended, and start those that are due. True if any runs."""
        self.record_ended()
        unsent = AlertMessage.objects.filter(next_try_at__isnull=False)
        # An alert's messages keep their order, but one that is refused holds up no other alert's.
        firsts = unsent.values("channel", "alert").annotate(first=Min("id")).values("first")
        due = unsent.filter(id__in=firsts, next_try_at__lte=db.now())
        for message in due.order_by("next_try_at"):
            channel = message.channel or ""
            self._hung[channel] = [each for each in self._hung[channel] if not each.done()]
            if channel not in self._sending and len(self._hung[channel]) < MAX_HUNG:
                self._sending[channel] = _Send(message, time.monotonic(), _start(message))
        return bool(self._sending)

    def wait(self, seconds: float) -> None:
        """Until any send ends."""
        wait([each.result for each in self._sending.values()], seconds, "FIRST_COMPLETED")

    @property
    def is_sending(self) -> bool:
        return bool(self._sending)

    def record_ended(self) -> bool:
        """True if any send is still running."""
        for channel, send in list(self._sending.items()):
            if send.result.done():
                _record(send.message, send.result.exception())
            elif time.monotonic() > send.started + SEND_LIMIT:
                _record(send.message, TimeoutError())
                self._hung[channel].append(send.result)
            else:
                continue
            del self._sending[channel]
        return self.is_sending


def _start(message: AlertMessage) -> Future[None]:
    result: Future[None] = Future()

    def send() -> None:
        try:
            content = Content.load(message.content)
            channels.send(
                message.channel or "",
                text.subject(message.alert, content),
                text.body(message.alert, content),
                is_firing=any(change.is_firing for change in content.changes),
            )
        except Exception as error:
            result.set_exception(error)
        else:
            result.set_result(None)
        finally:
            # A host's email backend may have used its database.
            connections.close_all()

    threading.Thread(target=send, name="backwave-send", daemon=True).start()
    return result


def _record(message: AlertMessage, error: BaseException | None) -> None:
    with db.writing():
        row, now = AlertMessage.objects.filter(id=message.id), db.now()
        if error is None:
            row.update(sent_at=now, next_try_at=None)
            return
        delay = min(FIRST_DELAY * 2 ** min(message.failures, 20), LONGEST_DELAY)
        row.filter(next_try_at__isnull=False).update(
            failures=F("failures") + 1,
            error_type=error_type_of(error),
            next_try_at=now + timedelta(seconds=delay),
        )
    if error_type_of(error) != message.error_type:
        cause = error_type_of(error)
        logger.warning(
            "Channel %r did not take a message (%s). Trying again.", message.channel, cause
        )
