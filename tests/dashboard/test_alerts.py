from datetime import timedelta

import pytest
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from jobs import monitor, operations
from jobs.models import Alert, AlertChecker, AlertMessage
from tests.alerts.conftest import alert, check, fail
from tests.dashboard.pages import OPERATOR
from tests.support.rows import make_job

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def channel(configure):
    configure(ALERT_CHANNELS={"ops": {"email": ["hidden@example.com"]}})


def test_a_view_is_saved_counted_renamed_and_deleted(operator, viewer):
    fail(2, labels=["a&b"]), make_job("succeeded", labels=["a&b"])
    shown = operator.get("/ops/dead-letters/?finished_since=-1h&label=a%26b&period=7d")
    form = shown.follow("#save a", "As a view…")
    views = form.press("Save", name="<Mine>")
    assert views.follow("#views a", "<Mine>").url == shown.url
    assert len(views.follow("#views a", "2 dead letters").ids) == 2
    assert form.press("Save", name="<Mine>").texts("#views strong") == ["<Mine>"]

    taken = operator.get("/ops/jobs/").follow("#save a", "As a view…").press("Save", name="<Mine>")
    assert (taken.status, monitor.list_views()[0].page) == (400, "dead-letters")
    assert "3 jobs" in taken.press("Replace it").text("#views")
    renamed = views.press("Rename", new_name="Ours")
    assert viewer.get("/ops/views/").texts("#views strong, #views button") == ["Ours"]
    assert "No view is named" in views.press("Delete").text(".notices")
    assert "No views yet" in renamed.press("Delete").text("#views")


def test_an_alert_is_made_from_the_filter_and_shows_what_would_fire(operator):
    fail(6, "42", labels=["billing"]), fail(2, "7", labels=["billing"])
    shown = operator.get("/ops/jobs/?state=dead_lettered&label=billing&finished_since=-1h")
    form = shown.follow("#save a", "As an alert…")
    assert form.text("#preview h2") == "It would fire now"
    form = form.press("Preview", per="tenant", name="billing")
    assert form.texts("#preview li") == [
        "fires tenant 42 6 dead letters",
        "tenant 7 2 dead letters",
    ]
    assert len(form.follow("#preview a", "6 dead letters").ids) == 6
    assert "has the key tennant" in form.press("Preview", per="tennant").text("#preview")
    assert monitor.list_alerts() == []

    refused = form.press("Save", window="10")
    assert (refused.status, refused.find("[aria-invalid]")["value"]) == (400, "10")
    assert refused.find("[name=name]")["value"] == "billing"
    page = refused.press("Save", window="1 hour")
    assert "not checked yet" in page.text("#rules")
    [saved] = monitor.list_alerts()
    assert (saved.filter, saved.per, saved.channel) == ("label=billing", "tenant", "ops")
    assert "Another alert is named" in form.press("Save", above="1").text("#problem")

    check()
    for path in ("/ops/", "/ops/alerts/", f"/ops/alerts/{saved.id}/"):
        page = operator.get(path)
        assert len(page.follow("#firing a", "6 dead letters").ids) == 6
        assert "hidden@" not in page.html


def test_two_operators_edit_one_alert(operator, sign_in):
    alert(measure="failure_rate", above=0.075)
    url = f"/ops/alerts/{monitor.list_alerts()[0].id}/edit/"
    mine, theirs = operator.get(url), sign_in("bob", *OPERATOR).get(url)
    assert mine.find("[name=above]")["value"] == "7.5%"
    theirs.press("Save", above="10%")
    refused = mine.press("Save", above="20%")
    assert "bob has changed this alert" in refused.text("#problem")
    assert monitor.list_alerts()[0].above == 0.1
    refused.press("Save")
    assert monitor.list_alerts()[0].above == 0.2


def test_silencing_testing_discarding_and_deleting(operator):
    alert(channel="ops"), fail(3), check()
    AlertMessage.objects.update(failures=2, error_type="ConnectionRefusedError")
    page = operator.get("/ops/alerts/").press("Send a test")
    assert "2 failures, the last with ConnectionRefusedError" in page.text("#unsent")
    assert len(page.press("Discard").texts("#unsent li")) == 1
    assert "discarded already" in page.press("Discard").text(".notices")
    page = page.follow("#rules a").press("for 4 h", reason="Known")
    assert "in 3 h" in page.text("#silence")
    assert page.press("End the silence").texts("#silence") == []
    assert "No alerts yet" in page.press("Delete this alert").text("#rules")
    assert page.press("Delete this alert").status == 404
    assert operator.get("/ops/audit/").texts("tbody td.nowrap") == [
        *("deleted an alert", "ended a silence", "silenced an alert"),
        *("discarded a message", "tested a channel", "saved an alert"),
    ]


def test_changes_need_the_permission_and_a_post(viewer, operator):
    alert()
    id = monitor.list_alerts()[0].id
    posts = ["views/rename/", "views/delete/", "alerts/test/", "alerts/messages/1/discard/"]
    posts += [f"alerts/{id}/silence/", f"alerts/{id}/delete/"]
    for path in (*posts, "views/new/", "alerts/new/", f"alerts/{id}/edit/"):
        assert "backwave.manage_alerts" in viewer.post(f"/ops/{path}").text()
    assert {operator.client.get(f"/ops/{path}").status_code for path in posts} == {405}
    assert viewer.get("/ops/jobs/").texts("#save") == []


def test_pages_and_metrics_say_when_nobody_checks_or_a_rule_fails(viewer):
    def gauges():
        families = text_string_to_metric_families(viewer.client.get("/ops/metrics").text)
        return {sample.name: sample.value for family in families for sample in family.samples}

    alert(), fail(3), check()
    assert viewer.get("/ops/").texts("#overdue") == []
    assert gauges()["backwave_alerts_checked_timestamp_seconds"] == 0
    then = timezone.now().replace(microsecond=0) - timedelta(minutes=5)
    AlertChecker.objects.create(id=1, worker="gone", checked_at=then)
    Alert.objects.update(filter="unknown=1")
    check()
    for path in ("/ops/", "/ops/alerts/"):
        assert "ended 5 min ago" in viewer.get(path).text("#overdue")
    assert "The check raised ValueError" in viewer.get("/ops/alerts/").text("#rules")
    found = gauges()
    assert found["backwave_alerts_checked_timestamp_seconds"] == then.timestamp()
    assert found["backwave_alert_broken"] == found["backwave_alert_firing"] == 1
    operations.delete_alert("a")
    assert viewer.get("/ops/").texts("#overdue") == []
