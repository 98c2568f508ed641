import pytest
from playwright.sync_api import expect

from backwave_dash.sample.releases import slowdown_for
from tests.browser.conftest import seed

pytestmark = pytest.mark.slow


def test_from_the_overview_to_the_slow_tenants_jobs_in_two_clicks(open_page):
    seed(20_000)
    planted = slowdown_for(0)
    page = open_page("/ops/")
    page.get_by_role("link", name="Timings").click()
    button = page.locator("#suspects .suspect").first.locator(".button")
    promised = button.inner_text().removeprefix("Show ")
    button.click()

    expect(page.locator("#total")).to_have_text(promised)
    expect(page.locator("#order [aria-current]")).to_have_text("Slowest")
    rows = page.locator(".row")
    assert rows.count() == rows.filter(has_text=f"tenant {planted.tenant}").count() > 10
    expect(rows.first).to_contain_text(planted.kind.job_type.wire_name)

    page.go_back()
    cell = page.locator(".heatmap svg a").last
    promised = cell.text_content().rpartition(": ")[2]
    cell.click()
    expect(page.locator("#total")).to_have_text(promised)
