import pytest

from jobs import monitor, operations
from jobs.models import Job
from jobs.testing import drain
from tests.handlers.evidence import talk
from tests.support.rows import make_job

BUTTON = "Requeue with these arguments"


@pytest.fixture
def id(db):
    id = talk.enqueue("</textarea> é \ud800", lines=2)
    drain(include_later=True)
    return id


@pytest.fixture
def form(admin, id):
    return admin.get(f"/ops/jobs/{id}/").follow("a", "Edit and requeue")


def typed(page):
    return [area.text.removeprefix("\n") for area in page.soup.select("textarea")]


def test_an_edit_changes_the_job_and_is_harmless_twice(form, id):
    assert "KeyError" in form.text("#evidence")
    assert "keeps its id, its history and its tags" in form.text("#edit")
    page, again = (form.press(BUTTON, kwargs='{"fail": false}', reason="Typo") for _ in range(2))
    assert page.url == again.url == f"/ops/jobs/{id}/"
    assert "already been requeued" in again.text(".notices")
    assert monitor.count_jobs() == 1
    assert monitor.get_sensitive_data(id).payload == {
        "args": ["</textarea> é \ud800"],
        "kwargs": {"fail": False},
    }
    assert "as edited after attempt 2" in page.text("#payload")
    assert ("fail" in page.text("#payload"), "fail" in page.text("#arguments-2")) == (True, False)
    assert "same arguments as attempt 2" in page.text("#attempt-1")
    assert "admin edited and requeued “Typo”" in page.text("#job-audit")
    assert not page.soup.select("#edit-link")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('\n{\n  "fail": False\n}', "Line 3, column 11: Expecting value."),
        ('{"a": "open', "Line 1, column 7: Unterminated string."),
        ('{"a": 1, "a": 2}', 'The key "a" appears more than once'),
        ("[]", "This must be a JSON object"),
        ("null", "This must be a JSON object"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
        pytest.param('{"lines": %s}' % ("9" * 5000), "digits", id="long"),
        ('{"lines": NaN}', "holds NaN"),
        ('{"line": 1}', "unexpected keyword argument 'line'"),
    ],
)
def test_a_bad_edit_keeps_what_was_typed_and_says_why(form, text, problem):
    page = form.press(BUTTON, args='["a"]', kwargs=text, reason="Typo")
    assert page.status == 400
    assert problem in page.text("main")
    assert (typed(page), page.find("#reason")["value"]) == (['["a"]', text], "Typo")
    assert [job.state for job in monitor.list_jobs()] == ["dead_lettered"]
    assert page.press(BUTTON, kwargs="").text(".heading .state") == "due"


def test_the_slower_of_two_operators_keeps_their_text(form, id):
    operations.requeue_edited(id, args=["theirs"], kwargs={})
    page = form.press(BUTTON, args='["mine"]')
    assert "this job's state is scheduled" in page.text("#problem")
    assert typed(page)[0] == '["mine"]'
    assert not page.soup.select("#edit button")
    Job.objects.all().delete()
    page = form.press(BUTTON, args='["mine"]')
    assert "does not exist" in page.text("#problem")
    assert typed(page)[0] == '["mine"]'


def test_a_job_that_has_run_again_meanwhile_is_shown_first(form, id):
    operations.requeue([id])
    drain(include_later=True)
    page = form.press(BUTTON, args="[").press(BUTTON, args='["mine"]')
    assert "The job has changed" in page.text("#problem")
    assert "attempt 4" in page.text("#evidence h2")
    assert page.press(BUTTON).url == f"/ops/jobs/{id}/"


@pytest.mark.parametrize("held", ["edit_job", "view_sensitive_data"])
def test_it_needs_both_permissions(sign_in, id, held):
    user, url = sign_in("ann", "view_job", "requeue_job", held), f"/ops/jobs/{id}/edit/"
    assert user.get(url).status == user.post(url, {"args": '["a"]'}).status == 403
    assert not user.get(f"/ops/jobs/{id}/").soup.select("#edit-link")
    assert monitor.count_jobs() == 1


def test_the_form_needs_its_csrf_token_and_a_dead_letter(sign_in, id):
    user = sign_in("ann", "view_job", "edit_job", "view_sensitive_data", csrf=True)
    assert user.post(f"/ops/jobs/{id}/edit/", {"args": '["a"]'}).status == 403
    assert user.get(f"/ops/jobs/{id}/edit/").status == 200
    assert [entry.action for entry in monitor.list_audit()] == ["view_sensitive_data"]
    assert user.get("/ops/jobs/999999/edit/").status == 404
    page = user.get(f"/ops/jobs/{make_job('succeeded')}/edit/")
    assert "Only a dead letter" in page.text("#problem")
    assert not typed(page)
