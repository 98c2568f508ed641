"""Sending one message: email through Django, and everything else through Apprise."""

import re
from importlib.util import find_spec

from django.core.mail import EmailMessage

from jobs.conf import Channel, config


class UnknownChannel(Exception):
    """This process's settings lack the channel."""


class NotDelivered(Exception):
    """The service could not be reached, or refused the message."""


def channel_problem(channel: Channel) -> str | None:
    """It never quotes the address."""
    if not channel.apprise:
        return None
    if not find_spec("apprise"):
        return 'It needs Apprise: pip install "backwave-dash[alerts]".'
    import apprise

    return None if apprise.Apprise.instantiate(channel.apprise) else "Apprise cannot read its URL."


def send(name: str, subject: str, body: str, *, is_firing: bool) -> None:
    """Returns only once the service has accepted the message."""
    if not (channel := config().alert_channels.get(name)):
        raise UnknownChannel
    if channel.email:
        was_sent = bool(EmailMessage(subject, body, to=channel.email).send())
    else:
        import apprise

        kind = apprise.NotifyType.FAILURE if is_firing else apprise.NotifyType.SUCCESS
        service = apprise.Apprise(channel.apprise)
        # Declared as text, it is escaped for each service's markup.
        result = service.notify(
            _no_mentions(body), _no_mentions(subject), kind, body_format=apprise.NotifyFormat.TEXT
        )
        was_sent = bool(result)
    if not was_sent:
        raise NotDelivered


def _no_mentions(text: str) -> str:
    """Some chat services page a whole room for @everyone, even in plain text."""
    return re.sub(r"(?<!\w)@", "@\u2060", text)
