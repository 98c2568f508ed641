import pytest
from playwright.sync_api import expect

from tests.handlers.failures import fetch

pytestmark = pytest.mark.slow


def test_from_the_overview_to_the_failing_line_a_fix_and_its_regression(
    open_page, processes, tmp_path
):
    rates = tmp_path / "rates"
    processes.manage("backwave_worker", "--skip-checks", "--poll", "0.1")
    fetch.enqueue(str(rates))
    page = open_page("/ops/")
    page.locator("#failures a.group", has_text="FileNotFoundError").click()
    expect(page.locator("h1")).to_have_text("FileNotFoundError in tests.handlers.failures:fetch")
    expect(page.locator("#evidence").get_by_text("Path(path).read_text()").first).to_be_visible()

    rates.write_text("1.08")
    page.get_by_role("button", name="Requeue all 1").click()
    page.get_by_role("button", name="Requeue 1 job").click()
    expect(page.locator("#affected h2")).to_have_text("No dead letters now")
    expect(page.locator("#newest .state")).to_have_text("succeeded")
    expect(page.locator("#history figcaption")).to_contain_text("1 ended in a dead letter")
    page.get_by_label("Note, for the audit log").fill("The file is back.")
    page.get_by_role("button", name="Resolve").click()
    expect(page.locator("#status")).to_have_text("resolved")

    rates.unlink()
    fetch.enqueue(str(rates))
    expect(page.locator("#status")).to_have_text("regressed")
    expect(page.locator("#notes")).to_contain_text("The file is back.")
    page.get_by_role("link", name="Update the actions").click()
    expect(page.get_by_role("button", name="Resolve")).to_be_visible()
