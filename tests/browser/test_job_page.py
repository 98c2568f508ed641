import pytest
from playwright.sync_api import expect

from tests.handlers import evidence
from tests.handlers.worker import NOTES

pytestmark = pytest.mark.slow


def test_a_log_grows_the_job_dies_and_once_edited_it_succeeds(open_page, processes, tmp_path):
    options = {"settings": {"CAPTURE_LOGS": "all"}, NOTES: str(tmp_path)}
    processes.manage("backwave_worker", "--skip-checks", "--poll", "0.1", **options)
    id = evidence.talk.enqueue("card", gate="gate")
    page = open_page(f"/ops/jobs/{id}/")
    log = page.locator("#log-1 pre")
    expect(log).to_contain_text("card begins attempt 1")
    expect(log).to_be_visible()
    expect(log).not_to_contain_text("card line 0")
    (tmp_path / "gate").touch()
    expect(log).to_contain_text("card line 0")
    expect(page.locator("#frames-2 code").first).to_be_visible()
    expect(page.locator("#traceback-2 pre")).to_be_hidden()

    page.get_by_role("link", name="Update the actions").click()
    page.get_by_role("link", name="Edit and requeue").click()
    typed = page.get_by_label("Keyword arguments")
    typed.fill('\n{"fail": no}')
    page.get_by_role("button", name="Requeue with these arguments").click()
    expect(page.locator("#kwargs-problem")).to_have_text("Line 2, column 10: Expecting value.")
    expect(typed).to_have_value('\n{"fail": no}')
    typed.fill('{"fail": false}')
    page.get_by_role("button", name="Requeue with these arguments").click()
    expect(page.locator("#arguments-2 pre")).to_contain_text("gate")
    expect(page.locator(".heading .state")).to_have_text("succeeded")
