"""A channel's recipients, and sending one of them a message: by email, or through Apprise."""

import hashlib
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any, Protocol

from django.core import mail

from jobs.alerts import text
from jobs.alerts.content import Content
from jobs.conf import Channel, config

# Seconds that a server may stay silent. Then the connection is closed, and the try has failed.
SILENCE_LIMIT = 30.0
ACCEPTED = ""
"""What a message stores for a recipient who has it."""


class UnknownChannel(Exception):
    """This process's settings lack the channel."""


class Recipient(Protocol):
    @property
    def address(self) -> str:
        """It may be a secret."""

    def label(self, *, in_full: bool) -> str: ...

    def send(self, alert: str, content: Content) -> None:
        """Returns only once the message has been accepted."""


@dataclass(frozen=True, slots=True)
class _Mailbox:
    address: str = field(repr=False)

    def label(self, *, in_full: bool) -> str:
        return self.address if in_full else f"{self.address[0]}…@{self.address.rpartition('@')[2]}"

    def send(self, alert: str, content: Content) -> None:
        mailers = getattr(mail, "mailers", None)
        backend: Any = mailers.default if mailers else mail.get_connection()
        if getattr(backend, "timeout", 0) is None:
            backend.timeout = SILENCE_LIMIT
        subject, body = text.subject(alert, content), text.body(alert, content)
        if not backend.send_messages([mail.EmailMessage(subject, body, to=[self.address])]):
            raise ConnectionError


def recipients(name: str) -> dict[str, Recipient]:
    """By an id that can be stored. Empty if this process cannot send to the channel."""
    channel = config().alert_channels.get(name, Channel())
    found: list[Recipient] = [*map(_Mailbox, channel.email)]
    if channel.apprise and find_spec("apprise"):
        from jobs.alerts.services import services_at

        found += services_at(channel.apprise, SILENCE_LIMIT)
    return {hashlib.sha256(each.address.encode()).hexdigest()[:8]: each for each in found}


def channel_problem(channel: Channel) -> str | None:
    """It never quotes the address."""
    if not channel.apprise:
        return None
    if not find_spec("apprise"):
        return 'It needs Apprise: pip install "backwave-dash[alerts]".'
    from jobs.alerts.services import address_problem

    return address_problem(channel.apprise)
