"""Each service's published limits, and what it does with an incident."""

import json
from urllib.parse import urlsplit

from requests.adapters import HTTPAdapter

PORT = "BACKWAVE_TEST_STAND_IN_PORT"
URLS = {
    "PagerDuty": "pagerduty://integration@key",
    "Opsgenie": "opsgenie://key",
    "Splunk On-Call": "splunk://route@key",
    "Slack": "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ",
    "Discord": f"discord://{'1' * 24}/{'a' * 68}",
    "Teams": "workflows://teams.invalid/flow/signature",
    "webhook": "json://hook.invalid/path",
}
HAVE_INCIDENTS = ("PagerDuty", "Opsgenie", "Splunk On-Call")


def to_loopback(port, send=HTTPAdapter.send):
    """In place of ``HTTPAdapter.send``, so that no request can leave the machine."""

    def send_to_stand_in(adapter, request, **options):
        request.url = f"http://127.0.0.1:{port}/{request.url.partition('://')[2]}"
        return send(adapter, request, **options | {"proxies": {}})

    return send_to_stand_in


def accepts(state, path, body):
    url = urlsplit(path)
    _, host, *parts = url.path.split("/")
    if any(word in path + json.dumps(body) for word in state.refuses):
        return False
    if "pagerduty" in host:
        if body["event_action"] == "resolve":
            return _resolve(state, body["dedup_key"])
        return len(body["payload"]["summary"]) <= 1024 and _open(state, body.get("dedup_key"))
    if "opsgenie" in host:
        if parts[-1] == "close":
            return url.query == "identifierType=alias" and _resolve(state, parts[-2])
        fits = len(body["message"]) <= 130 and len(body["description"]) <= 15_000
        return fits and _open(state, body.get("alias"))
    if "victorops" in host:
        return (_resolve if body["message_type"] == "RECOVERY" else _open)(state, body["entity_id"])
    if "discord" in host:
        return len(body["content"]) <= 2000
    return len(json.dumps(body, ensure_ascii=False)) <= (28_000 if "teams" in host else 40_000)


def _open(state, name):
    state.open.add(name or object())
    return True


def _resolve(state, name):
    if name in state.open:
        state.open.remove(name)
        state.resolved.append(name)
    return True
