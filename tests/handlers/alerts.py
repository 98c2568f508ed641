"""Receivers and faults for the tests of alerts in real workers."""

import os
import signal
from pathlib import Path

from django.dispatch import receiver

from jobs import alert_changed
from jobs.alerts import channels
from tests.handlers.worker import NOTES, note


@receiver(alert_changed)
def _note_change(name, value, firing, **kwargs):
    if NOTES in os.environ:
        note(f"alert {name} {value} {firing} {os.getpid()}")


def _send_unless_killed(*arguments, send=channels._Mailbox.send, **options):
    """The file ``kill-before`` or ``kill-after`` kills one worker at that point of a send."""
    _die_if_asked("kill-before")
    send(*arguments, **options)
    _die_if_asked("kill-after")


def _die_if_asked(name):
    try:
        (Path(os.environ[NOTES]) / name).unlink()
    except FileNotFoundError:
        return
    os.kill(os.getpid(), signal.SIGKILL)


if port := os.environ.get("BACKWAVE_TEST_STAND_IN_PORT"):
    from requests.adapters import HTTPAdapter

    from tests.alerts.stand_ins import to_loopback

    HTTPAdapter.send = to_loopback(port)
if NOTES in os.environ:
    channels._Mailbox.send = _send_unless_killed
