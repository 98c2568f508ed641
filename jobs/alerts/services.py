"""Services that Apprise reaches: each one's length limit, its markup, and its incidents."""

import re
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import requests
from apprise import Apprise, NotifyFormat, NotifyType
from apprise.plugins.opsgenie import OPSGENIE_API_LOOKUP
from apprise.utils.parse import parse_urls

from jobs.alerts import text
from jobs.alerts.content import Content

# The argument that names an incident, for the services where an all-clear can then resolve it.
_INCIDENT_ARGUMENTS = {"pagerduty": "dedup", "opsgenie": "alias", "splunk": "entity_id"}
# These open incidents too, which nothing here would resolve.
_UNRESOLVED = (
    *("betterstack", "firehydrant", "goalert", "ilert", "incidentio", "jira", "opsimate"),
    *("pagertree", "signl4", "spike", "squadcast", "xmatters"),
)
_JOINER = "\u2060"


class NotDelivered(Exception):
    """The service could not be reached, or refused the message."""


@dataclass(frozen=True, slots=True)
class Service:
    address: str = field(repr=False)
    arguments: dict[str, Any] = field(repr=False)
    name: str

    def label(self, *, in_full: bool) -> str:
        return self.name

    def send(self, alert: str, content: Content) -> None:
        kind = _kind(_instantiate(self.arguments))
        arguments = self.arguments | ({"action": "map"} if kind == "pagerduty" else {})
        if kind in _INCIDENT_ARGUMENTS and content.incident:
            arguments[_INCIDENT_ARGUMENTS[kind]] = content.incident
        service = _instantiate(arguments)
        style = _STYLES.get(kind, text.Style(_inert))
        title = text.subject(alert, content, style, min(service.body_maxlen // 4, text.MAX_SUBJECT))
        # Some services have no title, or count it against the same limit.
        body = text.body(alert, content, style, service.body_maxlen - len(title) - len("\r\n"))
        if kind == "opsgenie" and content.is_all_clear:
            _close_by_alias(service, content.incident, body)
            return
        notify_type = NotifyType.SUCCESS if content.is_all_clear else NotifyType.FAILURE
        # Declared as text, it is converted to each service's markup. Undeclared, it is left alone.
        body_format = None if kind in _STYLES else NotifyFormat.TEXT
        if not Apprise(service).notify(body, title, notify_type, body_format):
            raise NotDelivered


@cache
def services_at(urls: str, silence_limit: float) -> list[Service]:
    """One for each URL, and for each of its targets, since any of them can fail by itself."""
    found: list[Service] = []
    for url in _split(urls):
        if not (whole := Apprise.instantiate(url)):
            continue
        limits: dict[str, Any] = {
            "rto": silence_limit,
            "cto": silence_limit,
            "overflow": "truncate",
        }
        arguments = limits | (whole.parse_url(url) or type(whole).parse_native_url(url) or {})
        targets = arguments.get("targets") or []
        is_split = len(whole) == len(targets) > 1 and _kind(whole) not in _INCIDENT_ARGUMENTS
        for part in [{"targets": [each]} for each in targets] if is_split else [{}]:
            name = f"{whole.service_name} (recipient {len(found) + 1})"
            found.append(Service(f"{url} {part}", arguments | part, name))
    return found


def address_problem(urls: str) -> str | None:
    services = [Apprise.instantiate(url) for url in _split(urls)]
    if not services or None in services:
        return "Apprise cannot read its URL."
    if unresolved := [each for each in services if _kind(each) in _UNRESOLVED]:
        name = getattr(unresolved[0], "service_name", "")
        return f"An all-clear could not resolve an incident at {name}. Send it email instead."
    return None


def _split(urls: str) -> list[str]:
    return list(parse_urls(urls))  # type: ignore[no-untyped-call]


def _instantiate(arguments: dict[str, Any]) -> Any:
    return Apprise.instantiate(dict(arguments), suppress_exceptions=False)


def _kind(service: object) -> str:
    return type(service).__module__.rpartition(".")[2]


def _close_by_alias(service: Any, alias: str, note: str) -> None:
    """Apprise closes only what this very process has opened, and otherwise reports success."""
    reply = requests.post(
        f"{OPSGENIE_API_LOOKUP[service.region_name]}/{alias or 'unknown'}/close",
        params={"identifierType": "alias"},
        json={"note": note},
        headers={"Authorization": f"GenieKey {service.apikey}"},
        timeout=service.request_timeout,
        verify=service.verify_certificate,
    )
    if not reply.ok:
        raise NotDelivered


def _inert(prose: str) -> str:
    """An invisible character breaks up each mention and link, which services find in any text."""
    return re.sub(r"(?<!\w)@|<|](?=\()|:(?=//)", rf"\g<0>{_JOINER}", prose)


def _without_markdown(prose: str) -> str:
    return re.sub(r"[\\*_~`|]|^[#>+-]", r"\\\g<0>", _inert(prose))


# These render Markdown, whatever a message is declared as.
_STYLES = {
    "discord": text.Style(_without_markdown),
    "workflows": text.Style(_without_markdown, link="[Open]({})", line_break="\n\n"),
}
