"""What fires, when it clears, and what its message says."""

import re
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from jobs import JobQuery, monitor, operations
from jobs.alerts import checking, text
from jobs.alerts.content import Content
from jobs.alerts.measures import Window
from jobs.index import maintenance
from jobs.models import Alert, AlertMessage, FailureRecord
from jobs.operations.redaction import TagsToErase, redact_tags
from tests.alerts.conftest import alert, fail
from tests.dashboard.pages import parsed
from tests.dashboard.test_console import ENDLESS
from tests.support.rows import make_job

MINUTE = timedelta(minutes=1)


@pytest.fixture(autouse=True, params=["index", "sql"])
def both_ways(request, db, configure):
    configure(FACET_INDEX=request.param == "index", BASE_URL="https://example.com")
    if request.param == "index":
        maintenance.catch_up()


def messages():
    stored = AlertMessage.objects.order_by("id").values_list("alert", "content")
    return [
        (text.subject(name, content := Content.load(data)), text.body(name, content))
        for name, data in stored
    ]


def linked_jobs(body):
    return monitor.count_jobs(parsed(re.search(r"https://example.com/ops/jobs/\S+", body)[0]))


@pytest.mark.smoke
def test_one_message_says_whose_jobs_fail_how_and_where(later):
    alert("billing", filter="label=billing&state=dead_lettered", per="tenant")
    for region in ("eu", "us", "us", "us") * 10:
        make_job("succeeded", labels=["billing"], tags={"tenant": "42", "region": region})
    ids = [
        make_job(
            "dead_lettered",
            labels=["billing"],
            tags={"tenant": "42", "region": "eu"},
            error_type="shop.Expired",
            location="shop.billing:charge",
            error="s3cret",
        )
        for _ in range(17)
    ]
    fail(9, "7"), fail(2, "8", labels=["billing"])

    assert later() == [("billing", "42", True)]
    [(subject, body)] = messages()
    assert subject == "[FIRING] billing: tenant=42 has 17 dead letters in 10 min"
    assert "All: Expired in shop.billing:charge.\nregion=eu is on 100% of the dead" in body
    assert "s3cret" not in body

    operations.requeue(ids)
    assert later(5) == []
    fail(1, labels=["billing"])
    assert later(1) == []
    assert monitor.list_alerts()[0].firing == ["42"]
    assert linked_jobs(body) == 17
    assert later(5) == [("billing", "42", False)]
    assert messages()[1][0] == "[CLEARED] billing: tenant=42 has 1 dead letter in 10 min"
    assert (later(60), monitor.list_alerts()[0].firing) == ([], [])


def test_a_figure_that_hovers_at_the_threshold_fires_and_clears_once(later):
    alert(above=4)
    changes = []
    for minute in range(60):
        fail(minute % 2 == 0 and minute % 20 != 0)
        changes += later(1)
    assert changes == [("a", None, True)]
    # Four in each window: not above, and not well below either.
    for minute in range(30):
        fail(minute % 10 in (0, 2, 5, 7))
        changes += later(1)
    assert changes[1:] == [("a", None, False)]


def test_values_that_change_together_share_a_message(later):
    alert(above=0, per="tenant")
    make_job("dead_lettered", tags=[("tenant", str(number)) for number in range(500)])
    assert len(later()) == len(monitor.list_alerts()[0].firing) == 500
    assert len(later(11)) == 500
    (first, body), (second, _) = messages()
    assert (first, second) == (
        "[FIRING] a: 500 firing, by tenant",
        "[CLEARED] a: 500 cleared, by tenant",
    )
    assert "490 more" in body


def test_muted_failures_and_retries_do_not_count(later):
    alert(above=0)
    fail(3, error_type="KeyError")
    operations.mute_failure(monitor.list_failures()[0].fingerprint)
    [retrying] = fail(1)
    connection.cursor().execute(
        f"UPDATE backwave_attempt SET dead_lettered = false WHERE job_id = {retrying}"
    )
    assert later() == []
    assert monitor.count_jobs(JobQuery(unmuted="attempts")) == 1
    fail(1)
    assert later() == [("a", None, True)]
    assert linked_jobs(messages()[0][1]) == 1


def test_a_rate_needs_enough_jobs(later):
    alert(
        measure="failure_rate",
        above=0.25,
        per="tenant",
        min_jobs=4,
        filter="error_type=TimeoutError",
    )
    fail(3, "few"), fail(2, "bad"), fail(1, "fine")
    for tenant in ("bad", "fine") * 3:
        make_job("succeeded", tags={"tenant": tenant})
    assert later() == [("a", "bad", True)]
    assert messages()[0][0].endswith("tenant=bad has 40% dead letters among 5 jobs in 10 min")
    assert later(11) == [("a", "bad", False)]


def test_a_slow_percentile_does_not_clear_merely_because_the_jobs_pause(later):
    alert(measure="run_p95", above=timedelta(seconds=2), min_jobs=3)
    for ms in (10, 3000, 20):
        assert later() == []
        make_job("succeeded", run_ms=ms)
    assert later() == [("a", None, True)]
    assert messages()[0][0].endswith("3 s of run time at p95 among 3 jobs in 10 min")
    assert (later(11), later(9), later(2)) == ([], [], [("a", None, False)])
    assert messages()[1][0].endswith("fewer than 3 jobs in 10 min")


@pytest.mark.parametrize("per", [None, "tenant"])
@pytest.mark.smoke
@pytest.mark.parametrize("max_ids", [1, 100], ids=["backlog", "few"])
def test_the_oldest_wait_counts_due_jobs_and_retries_in_paused_queues_too(
    later, per, monkeypatch, max_ids
):
    monkeypatch.setattr("jobs.monitor.waiting.MAX_IDS", max_ids)
    alert(measure="oldest_wait", above=5 * MINUTE, filter="label=mail", per=per)
    operations.pause_queue("default")
    waiting = make_job(labels=["mail"], tags={"tenant": "42"}, retrying=True)
    make_job(labels=["mail"], tags={"tenant": "7"}, due_at=timezone.now() + 60 * MINUTE)
    make_job(tags={"tenant": "8"})
    assert (later(4), later(2)) == ([], [("a", per and "42", True)])
    assert "6 min 2 s of waiting" in messages()[0][0]
    operations.cancel([waiting])
    assert later() == [("a", per and "42", False)]


def test_each_new_or_regressed_failure_is_told_once_and_a_backfilled_one_never(later):
    fail(1, error_type="Old")
    later(20)
    alert(measure="new_failure", above=None)
    fail(1, error_type="Old"), fail(1, error_type="Backfilled")
    FailureRecord.objects.filter(error_type="Backfilled").update(backfilled=True)
    assert later() == []
    fail(5, error_type="First")
    assert (later(), later()) == ([("a", None, True)], [])
    fail(1, error_type="Second")
    assert later() == [("a", None, True)]
    assert "Second in report has hit 1 job" in messages()[1][1]
    assert linked_jobs(messages()[1][1]) == 1
    assert later(11) == [("a", None, False)]
    operations.resolve_failure(monitor.list_failures()[0].fingerprint)
    later(1), fail(1, error_type="First")
    assert later() == [("a", None, True)]


def test_a_silence_holds_messages_back_and_then_tells_what_differs(later):
    alert(above=0, per="tenant")
    fail(1, "told")
    later()
    operations.silence_alert("a", timezone.now() + 30 * MINUTE)
    fail(1, "brief")
    assert later() == []
    assert monitor.list_alerts()[0].firing == ["brief", "told"]
    assert later(25) == []
    fail(1, "lasting")
    assert later(6) == [("a", "lasting", True), ("a", "told", False)]
    assert len(messages()) == 2


def test_a_rule_that_fails_or_times_out_says_so_and_stops_no_other(later, configure, monkeypatch):
    def read(window, read=Window.read):
        if window.rule.per:
            connection.cursor().execute(ENDLESS)
        return read(window)

    configure(QUERY_TIME_LIMIT=0.5)
    alert("broken"), alert("slow", per="tenant"), alert("sound")
    Alert.objects.filter(name="broken").update(filter="from_a_later_release=1")
    fail(3)
    with monkeypatch.context() as patch:
        patch.setattr(Window, "read", read)
        assert later() == [("sound", None, True)]
    broken, slow, sound = (each.problem for each in monitor.list_alerts())
    assert ("ValueError" in broken, "longer than 0.5 s" in slow, sound) == (True, True, "")
    assert later() == [("slow", "42", True)]
    assert monitor.list_alerts()[1].problem == ""


def test_of_two_checks_at_once_only_one_is_stored(later, monkeypatch):
    def overtaken(*arguments):
        monkeypatch.setattr(checking, "_store", store)
        assert later() == [("a", None, True)]
        return store(*arguments)

    alert(), fail(3)
    store = checking._store
    monkeypatch.setattr(checking, "_store", overtaken)
    assert (later(), len(messages())) == ([], 1)


def test_erasing_a_tag_erases_it_from_views_alerts_and_messages(later):
    who = "ann@example.com"
    operations.save_view(f"Jobs of {who}", "tag.tenant=ann%40example.com&finished_since=-1h")
    operations.save_view(
        "Jobs of [redacted]", "search=ann%40example.com&by=tag.tenant", page="breakdown"
    )
    alert(f"not {who}", filter="not.tag.tenant=ann%40example.com", above=0)
    alert("each", per="tenant"), alert("all")
    fail(8, who), fail(3, "7")
    for _ in range(50):
        make_job("succeeded", tags={"tenant": "7"})
    assert len(later()) == 4
    assert f"tenant={who} is on" in messages()[2][1]

    assert redact_tags(TagsToErase("tenant", who), actor="bob").views_and_alerts == 7

    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f'SELECT * FROM "{table}"')
            assert not re.search("ann(@|%40)", repr(cursor.fetchall())), table
    assert "tag.tenant=%5Bredacted%5D&finished_since=-1h" in [
        v.filter for v in monitor.list_views()
    ]
    assert "tenant=[redacted] has 8 dead letters" in messages()[1][1]
    assert (later(), monitor.list_alerts()[1].firing) == ([], ["7"])
