import pytest
from playwright.sync_api import expect

from jobs import monitor, operations
from tests.support.rows import make_schedule

pytestmark = pytest.mark.slow


def test_two_operators_pause_and_run_a_schedule(open_page):
    make_schedule("nightly", overlap=True)
    colleague = open_page("/ops/schedules/", "bob")
    page = open_page("/ops/")
    page.locator("#more summary").click()
    page.get_by_role("link", name="Schedules").click()
    colleague.get_by_label("Reason").fill("half typed")
    page.get_by_role("button", name="Pause nightly").click()
    expect(colleague.get_by_role("button", name="Resume nightly")).to_be_visible()
    expect(colleague.get_by_label("Reason")).to_have_value("half typed")

    page.get_by_label("Reason").press("Enter")
    page.get_by_role("button", name="Run now").click()
    expect(page.locator(".notices")).to_contain_text("enqueued job")
    page.reload()
    [job] = monitor.list_jobs()
    operations.cancel([job.id])
    expect(colleague.locator(".tick-list")).to_contain_text("cancelled")
    colleague.get_by_role("link", name=f"job #{job.id}").click()
    expect(colleague.locator(".facts")).to_contain_text("Tick")
    assert monitor.list_schedules()[0].paused_at
