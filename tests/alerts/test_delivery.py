"""Messages reach real servers, whatever happens to workers and channels."""

from datetime import timedelta

import pytest
from django.core import mail
from django.core.management import call_command

from jobs import alert_changed, monitor, operations
from jobs.alerts import delivery
from jobs.alerts.actions import discard_message, send_test
from jobs.alerts.reads import list_messages
from jobs.models import AlertChecker, AlertMessage, Job
from tests.alerts.conftest import alert, check, fail
from tests.support.rows import make_job
from tests.support.waiting import wait_for

pytestmark = pytest.mark.django_db(transaction=True)

HOSTILE = "a\r\nBcc: x@example.com <b>*bold*</b> <!channel> @everyone"


def send_until(condition, sender):
    wait_for(lambda: [sender.step(), condition()][1])


def unsent():
    return list_messages(100, unsent=True)


def test_a_tag_stays_text_in_headers_and_markup(configure, hook):
    channels = {
        "mail": {"email": ["ops@example.com"]},
        "chat": {"apprise": f"{hook.url}?format=html"},
    }
    configure(ALERT_CHANNELS=channels)
    for name in channels:
        alert(name, above=0, per="tenant", channel=name)
    fail(1, HOSTILE), check()
    send_until(lambda: not unsent(), delivery.Sender())
    [email], [chat] = mail.outbox, hook.received
    assert (email.recipients(), email.message()["Bcc"]) == (["ops@example.com"], None)
    assert 'tenant="a\\r\\nBcc: x@example.com' in email.subject
    for markup in ("<b>", "<!channel>", "@everyone"):
        assert markup not in chat["message"]
    assert "&lt;\u2060b&gt;" in chat["message"]


def test_a_channel_that_hangs_holds_up_no_other_and_is_tried_again(configure, hook, monkeypatch):
    configure(ALERT_CHANNELS={"slow": {"apprise": hook.url}, "mail": {"email": ["a@example.com"]}})
    hook.may_answer.clear()
    assert (send_test("slow"), send_test("slow"), send_test("mail")) == (True, False, True)
    send_until(lambda: len(unsent()) == hook.requests == 1, sender := delivery.Sender())
    assert (len(mail.outbox), hook.received) == (1, [])
    with monkeypatch.context() as patch:
        patch.setattr(delivery, "SEND_LIMIT", 0)
        send_until(lambda: unsent()[0].error_type == "TimeoutError", sender)
    hook.may_answer.set()
    send_until(lambda: not unsent(), sender)


def test_a_failed_delivery_keeps_only_the_errors_class_and_can_be_discarded(
    configure, hook, caplog
):
    configure(ALERT_CHANNELS={"ops": {"apprise": hook.url}})
    hook.is_down = True
    send_test("ops")
    send_until(lambda: unsent()[0].failures, delivery.Sender())
    [message] = unsent()
    assert message.error_type.endswith("NotDelivered")
    assert "secret-token" not in repr(list(AlertMessage.objects.values())) + caplog.text
    assert [discard_message(message.id) for _ in range(2)] == [True, False]
    assert unsent() == []


@pytest.mark.smoke
def test_a_burst_checks_and_sends_once_at_its_end(configure):
    def receive(name, value, firing, **kwargs):
        seen.append((name, value, firing))

    configure(ALERT_CHANNELS={"ops": {"email": ["ops@example.com"]}})
    alert(channel="ops"), fail(3)
    seen = []
    alert_changed.connect(receive)
    for _ in range(2):
        call_command("backwave_worker", "--burst")
    assert (seen, len(mail.outbox)) == ([("a", None, True)], 1)


@pytest.mark.slow
def test_three_workers_two_kills_and_an_outage_lose_nothing(
    configure, processes, notes, smtp, hook
):
    channels = {"mail": {"email": ["ops@example.com"]}, "hook": {"apprise": hook.url}}
    configure(ALERT_CHANNELS=channels)
    workers = [
        processes.manage(
            *("backwave_worker", "--skip-checks", "--lease", "2", *options),
            settings={"ALERT_CHANNELS": channels, "ALERT_INTERVAL": 0.2},
            BACKWAVE_TEST_SMTP_PORT=str(smtp.port),
        )
        for options in ([], ["--maintenance-only"], ["--maintenance-only"])
    ]
    operations.pause_queue("default")
    make_job()
    wait_for(lambda: len(monitor.list_workers()) == 3)

    # Killed between deciding and sending: sent once, by the next worker.
    notes.open("kill-before")
    alert("mail", above=0, per="tenant", channel="mail", window=timedelta(hours=1))
    fail(1, "first")
    wait_for(lambda: smtp.received and not unsent())
    # Killed between sending and noting that: the one case of a repeat.
    notes.open("kill-after")
    fail(1, "second")
    wait_for(lambda: len(smtp.received) == 3 and not unsent())
    assert [each["Subject"].split()[2] for each in smtp.received] == [
        *("tenant=first", "tenant=second", "tenant=second")
    ]
    [survivor] = [worker for worker in workers if worker.poll() is None]
    assert f":{survivor.pid}:" in AlertChecker.objects.get().worker

    # While a channel is down, its alert fires and clears, and the other channel goes on.
    hook.is_down = True
    alert("hook", above=1, channel="hook", window=timedelta(hours=1))
    wait_for(lambda: any(message.failures for message in unsent()))
    Job.objects.all().delete()
    wait_for(lambda: len(smtp.received) == 4 and len(unsent()) == 2)
    hook.is_down = False
    wait_for(lambda: not unsent())
    assert [each["title"].split()[0] for each in hook.received] == ["[FIRING]", "[CLEARED]"]
    assert len(smtp.received) == 4
    assert int(notes.wait("alert hook None False").split()[-1]) != survivor.pid
