"""The confirmation and the result of an action, and the audit log's links to them."""

from datetime import timedelta

import pytest
from django.contrib.sessions.models import Session

from jobs import JobQuery, monitor, operations
from jobs.dashboard.components import action_counts
from jobs.dashboard.views import job_list
from jobs.models import Job
from jobs.testing import drain
from tests.dashboard.pages import OPERATOR, text_of
from tests.support.rows import make_job


def dead(fail=False):
    kwargs = {"token": "t", "fail": fail}
    return make_job("dead_lettered", wire_name="dashboard-leaky", kwargs=kwargs)


def select_all(reader, name="Requeue"):
    listed = reader.get("/ops/jobs/")
    values = [box["value"] for box in listed.soup.select(".row input")]
    return listed.press(name, "#selected-actions button", job=values)


def counts(page):
    """The page's counts, each checked against the rows that its link opens."""
    links = [a for a in page.soup.select("a.count-line") if a.select_one(".number")]
    for link in links:
        assert len(page.reader.all_ids(link["href"])) == int(link.select_one(".number").text)
    return [text_of(link) for link in links]


def states():
    return [job.state for job in reversed(monitor.list_jobs())]


@pytest.mark.smoke
def test_a_confirmation_counts_by_state_and_type(operator, monkeypatch):
    for name in ("charge", "charge", "charge", "mail", "ship"):
        make_job("succeeded", wire_name=name)
    make_job("cancelled")
    dead()
    question = select_all(operator)
    make_job("succeeded", wire_name="charge")
    monkeypatch.setattr(job_list, "PAGE_SIZE", 2)
    monkeypatch.setattr(action_counts, "SHOWN_TYPES", 2)
    question = operator.get(question.url)
    assert question.text("h1") == "Requeue 1 job?"
    assert counts(question) == [
        *("dead-lettered 1", "dashboard-leaky 1"),
        *("succeeded 5", "charge 3", "mail 1"),
        *("cancelled 1", "report 1"),
    ]
    assert "and 1 more type" in question.text("#selected-succeeded")
    listed = question.follow("a.count-line", "charge 3")
    assert listed.follow("a", "Back to the confirmation").url == question.url


@pytest.mark.parametrize("included", [[], ["succeeded"], ["succeeded", "cancelled"]])
def test_succeeded_and_cancelled_jobs_move_only_when_included(operator, included):
    before = ["succeeded", "cancelled", "dead_lettered"]
    for state in before:
        make_job(state)
    done = select_all(operator).press("Requeue 1 job", include=included)
    assert states() == ["scheduled" if s in (*included, "dead_lettered") else s for s in before]
    assert done.text(".notices").count("Left out 1") == 2 - len(included)


def test_requeue_all_asks_about_cancelled_jobs_too(operator):
    make_job("cancelled")
    question = operator.get("/ops/jobs/?queue=default").press("Requeue all matching")
    refused = question.press("Requeue the included jobs", reason="By mistake.")
    assert (refused.status, states()) == (400, ["cancelled"])
    assert "No job is included" in refused.text("[role=alert]")
    refused.press("Requeue the included jobs", include="cancelled")
    assert (states(), monitor.list_audit()[0].reason) == (["scheduled"], "By mistake.")


@pytest.mark.parametrize(
    "value", ["x:1", "1", "1:1", "1:1:dead:0", "1:1:cancelled", f"1:1:running:{9**30}"]
)
def test_a_malformed_selection_is_refused(operator, value):
    refused = operator.post("/ops/jobs/ticked/cancel/", {"job": value})
    assert (refused.status, "Reload the page" in refused.text()) == (400, True)


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [("", 0), ("10", 600), (" 10 minutes ", 600), ("1.5h", 5400), ("45s", 45), ("2 Days", 172800)],
)
def test_any_spread(operator, typed, seconds):
    first, second = dead(), dead()
    select_all(operator).press("Requeue 2 jobs", spread=typed)
    apart = monitor.get_job(second).due_at - monitor.get_job(first).due_at
    assert apart == timedelta(seconds=seconds / 2)


@pytest.mark.parametrize("typed", ["soon", "-5", "8d", "1,5h"])
def test_a_bad_spread_returns_to_the_confirmation_with_what_was_typed(operator, typed):
    dead(), dead()
    refused = select_all(operator).press("Requeue 2 jobs", spread=typed, reason="Fixed.")
    assert (refused.status, states()) == (400, ["dead_lettered"] * 2)
    assert [refused.find(f"[name={n}]")["value"] for n in ("spread", "reason")] == [typed, "Fixed."]


@pytest.mark.smoke
def test_the_result_says_where_the_jobs_are_now(operator):
    ids = [dead(), dead(), dead(fail=True), dead(), dead()]
    done = select_all(operator).press("Requeue 5 jobs", spread="10", reason="Fixed.")
    operations.run_now(ids[:3])
    drain()
    dead()
    Job.objects.filter(id=ids[4]).delete()
    result = done.follow(".notices a", "See the result")
    assert counts(result) == ["waiting 1", "succeeded 2", "failed again 1", "In all 4"]
    assert "by operator Spread over 10 min Reason Fixed." in result.text("#confirmed")
    assert "Pruned since: 1 job." in result.text("#outcomes")


def test_who_and_why_need_the_audit_permission_except_for_ones_own(sign_in, viewer, operator):
    dead()
    carol = sign_in("carol", "view_job", "requeue_job")
    url = select_all(carol).press("Requeue 1 job", reason="Fraud.").follow(".notices a").url
    for reader, shown in [(carol, True), (operator, True), (viewer, False)]:
        html = reader.get(url).find("#bulk").decode()
        assert "Requeued 1 job." in html
        assert ("carol" in html, "Fraud." in html) == (shown, shown)


def test_a_second_confirmation_is_told_of_the_first(operator, sign_in):
    dead(), dead()
    question = select_all(operator)
    bob, carol = sign_in("bob", *OPERATOR), sign_in("carol", "view_job", "requeue_job")
    others = {"operator": bob.get(question.url), "Someone else": carol.get(question.url)}
    question.press("Requeue 2 jobs")
    for who, page in (others | {"You": question}).items():
        notice = page.press("Requeue 2 jobs").text(".notices")
        assert f"{who} had already confirmed this action" in notice
        assert "Requeued" not in notice
    watched = bob.post(question.url.partition("?")[0] + "advance/")
    assert "Requeued" not in watched.text(".notices")
    assert len(monitor.list_audit()) == 1


def test_an_expired_sign_in_returns_to_the_confirmation(operator):
    dead()
    question = select_all(operator)
    Session.objects.all().delete()
    sign_in = question.press("Requeue 1 job")
    assert sign_in.response.wsgi_request.GET["next"] == question.url
    assert states() == ["dead_lettered"]


@pytest.mark.parametrize(
    ("others", "said", "logged"),
    [
        (0, "Asked 2 to stop.", "asked to stop 2"),
        (1, "Cancelled 1 job. Asked 2 to stop.", "or asked"),
    ],
)
def test_running_jobs_are_only_asked_to_stop(operator, others, said, logged):
    for state in ["running"] * 2 + ["scheduled"] * others:
        make_job(state)
    question = operator.get("/ops/jobs/?queue=default").press("Cancel all matching")
    done = question.press(f"Cancel {2 + others} jobs")
    assert f"{said} See the result" in done.text(".notices")
    assert done.follow(".notices a").text("#summary") == said
    log = operator.get("/ops/audit/").text("tbody")
    assert logged in log
    assert "Asked 2 to stop." in log
    assert ("cancelled" in log) == bool(others)


def test_one_job_takes_a_reason(operator):
    id = make_job("running")
    page = operator.get(f"/ops/jobs/{id}/").press("Cancel job", reason=" Wrong tenant. ")
    assert "operator asked it to stop “Wrong tenant.”" in page.text("#job-audit")


def test_the_log_leads_to_every_job_that_an_action_moved(operator):
    ids = [dead() for _ in range(7)]
    operations.requeue([*ids, make_job("running")])
    log = operator.get("/ops/audit/")
    for text in ("7", "and others"):
        assert operator.all_ids(log.find("tbody a", text)["href"]) == ids[::-1]
    assert "Requeued 7 jobs." in log.follow("tbody a", "See the result").text("#summary")


def test_the_log_finds_any_part_of_a_name_and_a_click_finds_that_name(operator):
    for actor in ("Carol.Admin", "carol", "ÉMILE", "bob"):
        operations.pause_queue(actor, actor=actor)

    def actors(typed):
        return operator.get("/ops/audit/").press("Filter", actor=typed)

    assert actors(" carol ").texts("tbody th") == ["carol", "Carol.Admin"]
    assert actors("émile").texts("tbody th") == ["ÉMILE"]
    assert actors("%").texts("tbody th") == []
    assert actors("carol").follow("tbody th a", "carol").texts("tbody th") == ["carol"]


def test_more_selected_jobs_than_a_form_may_have_fields(operator):
    id = make_job("dead_lettered")
    value = operator.get("/ops/jobs/").find(".row input")["value"]
    many = " ".join([value, *(f"{id + n}:0:scheduled:0" for n in range(1, 1500))])
    question = operator.post("/ops/jobs/ticked/cancel/", {"job": many})
    assert question.text("h1") == "Cancel 1 job?"
    assert "Left out 1,499 ticked jobs" in question.text("#bulk")
    assert monitor.count_jobs(JobQuery(state="dead_lettered")) == 1
