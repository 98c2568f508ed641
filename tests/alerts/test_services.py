"""Messages fit each service, reach each recipient once, and resolve their own incident."""

import json
import re
import threading

import django
import pytest
from django.core.checks import run_checks
from requests.adapters import HTTPAdapter

from jobs import operations
from jobs.alerts import channels, delivery
from jobs.alerts.actions import send_test
from jobs.models import Job
from tests.alerts.conftest import alert, check, fail
from tests.alerts.stand_ins import HAVE_INCIDENTS, PORT, URLS, to_loopback
from tests.alerts.test_delivery import send_until, unsent
from tests.dashboard.conftest import operator, sign_in, viewer  # noqa: F401
from tests.support.rows import make_job

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.database_independent]

BASE_URL = "https://example.com/ops/"
SMTP = "django.core.mail.backends.smtp.EmailBackend"


@pytest.fixture
def reach(configure, hook, monkeypatch):
    """``reach(url)`` makes that the channel ``ops``."""
    monkeypatch.setattr(HTTPAdapter, "send", to_loopback(hook.port))
    monkeypatch.setattr(delivery, "FIRST_DELAY", 0.01)
    return lambda url: configure(ALERT_CHANNELS={"ops": {"apprise": url}}, BASE_URL=BASE_URL)


@pytest.fixture
def mail_to(configure, settings, smtp, monkeypatch):
    monkeypatch.setattr(delivery, "FIRST_DELAY", 0.01)
    if django.VERSION >= (6, 1):
        options = {"host": "127.0.0.1", "port": smtp.port}
        settings.MAILERS = {"default": {"BACKEND": SMTP, "OPTIONS": options}}
    else:
        settings.EMAIL_BACKEND, settings.EMAIL_PORT = SMTP, smtp.port
    return lambda *addresses: configure(ALERT_CHANNELS={"ops": {"email": addresses}})


def deliver():
    check()
    send_until(lambda: not unsent(), delivery.Sender())


def fail_tenants(count):
    for first in range(0, count, 500):
        tenants = range(first, min(first + 500, count))
        make_job("dead_lettered", tags=[("tenant", f"customer-{each}") for each in tenants])


@pytest.mark.parametrize("tenants", [1, 12, 20_000])
def test_each_service_gets_one_message_that_fits_and_one_all_clear(reach, hook, tenants):
    reach(" ".join(URLS.values()))
    alert(above=0, per="tenant", channel="ops"), fail_tenants(tenants), deliver()
    assert (len(hook.received), hook.requests) == (len(URLS), len(URLS))
    assert len(incident := set(hook.open)) == 1
    for message in hook.received:
        links = re.findall(r"https://example.com/ops/[^\s\\)\"]*", json.dumps(message))
        assert links
        assert all(re.search(r"(alerts/|tag.tenant=customer-\d+)$", link) for link in links)

    Job.objects.all().delete(), deliver()
    assert (hook.requests, hook.open, {*hook.resolved}) == (2 * len(URLS), set(), incident)


@pytest.mark.slow
@pytest.mark.parametrize("service", HAVE_INCIDENTS[:2])
def test_another_worker_resolves_the_incident(reach, hook, processes, service):
    reach(URLS[service])
    alert(above=0, per="tenant", channel="ops"), fail_tenants(12), deliver()
    Job.objects.all().delete()
    settings = {"ALERT_CHANNELS": {"ops": {"apprise": URLS[service]}}}
    command = "backwave_worker", "--skip-checks", "--burst"
    assert processes.manage(*command, settings=settings, **{PORT: str(hook.port)}).wait() == 0
    assert (hook.open, len(hook.resolved)) == (set(), 1)


@pytest.mark.parametrize("service", HAVE_INCIDENTS)
def test_an_incident_is_open_until_its_last_value_clears_and_a_test_resolves_none(
    reach, hook, service
):
    reach(URLS[service])
    alert(above=0, per="tenant", channel="ops"), alert("other", above=0, channel="ops")
    first = fail(1, "first")
    deliver(), fail(1, "second"), deliver()
    Job.objects.filter(id__in=first).delete(), deliver()
    assert "1 cleared and 1 still firing" in json.dumps(hook.received[-1])
    assert (len(hook.open), hook.resolved) == (2, [])
    send_test("ops"), deliver()
    assert (len(hook.open), hook.resolved) == (3, [])
    operations.delete_alert("a"), deliver()
    assert (len(hook.open), len(hook.resolved)) == (2, 1)


def test_a_firing_alert_that_is_changed_gives_each_channel_both_ends(reach, hook):
    reach(URLS["PagerDuty"])
    alert(above=0, per="tenant"), fail(1), deliver()
    for changed in ({"channel": "ops"}, {"channel": "ops", "per": None}, {}):
        alert(**{"above": 0, "per": "tenant"} | changed), deliver()
    actions = [each["event_action"] for each in hook.received]
    assert (actions, len(hook.resolved)) == (["trigger", "resolve"] * 2, 2)


def test_a_service_whose_incidents_cannot_be_resolved_is_refused(reach):
    reach(f"{URLS['Slack']} jira://{'a' * 32}")
    [error] = run_checks(tags=["backwave"])
    assert (error.id, "could not resolve" in error.msg) == ("backwave.E009", True)


@pytest.mark.parametrize("service", ["Discord", "Teams", "Slack"])
def test_a_tag_is_no_markup(reach, hook, service):
    reach(URLS[service])
    alert(above=0, per="tenant", channel="ops")
    fail(1, "[x](https://e.invalid) **b** <!here> @everyone"), deliver()
    sent = json.dumps(hook.received, ensure_ascii=False)
    bold = [] if service == "Slack" else ["**b**"]
    assert "e.invalid" in sent
    assert [m for m in ("[x](", "https://e.", "<!here", "@everyone", *bold) if m in sent] == []


def test_a_link_that_is_too_long_gives_way_to_the_alerts_page(reach, hook):
    reach(URLS["PagerDuty"])
    alert(above=0, per="tenant", channel="ops"), fail(1, "語" * 500), deliver()
    assert hook.received[0]["payload"]["summary"].endswith(f"\n{BASE_URL}alerts/")


@pytest.mark.slow
def test_a_webhook_that_answers_late_gets_it_once(reach, hook):
    reach(URLS["webhook"])
    hook.may_answer.clear()
    threading.Timer(5, hook.may_answer.set).start()
    send_test("ops"), deliver()
    assert hook.requests == 1


def test_a_target_that_refuses_repeats_nothing_for_the_others(reach, hook):
    reach(f"{URLS['Slack']}/good/bad {URLS['webhook']}")
    hook.refuses = ["#bad"]
    send_test("ops")
    send_until(lambda: unsent()[0].failures >= 3, sender := delivery.Sender())
    hook.refuses = []
    send_until(lambda: not unsent(), sender)
    assert sorted(each.get("channel", "") for each in hook.received) == ["", "#bad", "#good"]


def test_a_refused_address_holds_up_no_other_and_the_pages_name_it(mail_to, smtp, operator, viewer):  # noqa: F811
    mail_to("ann@example.com", "bob@example.com")
    smtp.refuses.add("bob@example.com")
    alert(channel="ops"), fail(3), check(), Job.objects.all().delete(), check()
    send_until(
        lambda: len(smtp.received) == 2 and unsent()[0].failures, sender := delivery.Sender()
    )

    assert "1 recipient. Not sent to bob@example.com" in operator.get("/ops/alerts/").text(
        "#unsent"
    )
    assert "Not sent to b…@example.com" in viewer.get("/ops/alerts/").text("#unsent")
    for page in (viewer.get("/ops/"), viewer.get("/ops/alerts/").follow("#rules a")):
        assert "not reaching ops" in page.text("#undelivered")

    smtp.refuses.clear()
    send_until(lambda: not unsent(), sender)
    got = [(each["To"][:3], each["Subject"].split()[0]) for each in smtp.received]
    assert got == [(who, kind) for who in ("ann", "bob") for kind in ("[FIRING]", "[CLEARED]")]
    assert viewer.get("/ops/").texts("#undelivered") == []


def test_a_mail_server_that_hangs_is_left_each_time_and_tried_until_it_recovers(
    mail_to,
    smtp,
    monkeypatch,
    operator,  # noqa: F811
):
    monkeypatch.setattr(channels, "SILENCE_LIMIT", 0.1)
    mail_to("ann@example.com")
    smtp.may_answer.clear()
    send_test("ops")
    send_until(lambda: unsent()[0].failures >= 5, sender := delivery.Sender())
    assert sum(each.name == "backwave-send" for each in threading.enumerate()) <= 1
    assert "Not sent to ops" in operator.get("/ops/alerts/").text("#channels")
    monkeypatch.setattr(channels, "SILENCE_LIMIT", 30)
    smtp.may_answer.set()
    send_until(lambda: not unsent(), sender)
    assert len(smtp.received) == 1
    assert "Sent to ops" in operator.get("/ops/alerts/").text("#channels")
