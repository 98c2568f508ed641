import pytest
from playwright.sync_api import expect

from jobs import monitor
from tests.alerts.conftest import check, fail

pytestmark = pytest.mark.slow


def test_from_a_filter_to_an_alert_that_fires_while_a_colleague_watches(open_page):
    fail(6, "42", labels=["billing"]), fail(2, "7", labels=["billing"])
    overview = open_page("/ops/", "bob")
    page = open_page("/ops/jobs/?label=billing")
    page.locator("#save summary").click()
    page.get_by_role("link", name="As an alert…").click()
    page.get_by_label("Name").fill("billing")
    page.get_by_label("For each value of").fill("tenant")
    page.get_by_label("For each value of").press("Enter")
    expect(page.locator("#preview h2")).to_have_text("It would fire now for 1 value")
    assert monitor.list_alerts() == []
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#rules")).to_contain_text("not checked yet")

    check()
    expect(page.locator("#rules")).to_contain_text("firing for 1 value")
    expect(overview.locator("#firing")).to_contain_text("6 dead letters in 10 min")
    fail(1, "42", labels=["billing"])
    overview.locator("#firing").get_by_role("link", name="6 dead letters").click()
    expect(overview.locator("#total")).to_have_text("6 jobs")


def test_a_views_count_is_live_and_keeps_a_name_that_is_being_typed(open_page):
    fail(2)
    page = open_page("/ops/jobs/?tag.tenant=42")
    page.locator("#save summary").click()
    page.get_by_role("link", name="As a view…").click()
    page.get_by_label("Name").fill("Mine")
    page.keyboard.press("Enter")
    expect(page.locator("#views")).to_contain_text("2 jobs")
    fail(1)
    expect(page.locator("#views")).to_contain_text("3 jobs")

    page.locator("#views summary").click()
    page.get_by_label("New name").fill("Ours")
    with page.expect_response(page.url):
        fail(1)
    page.keyboard.press("Enter")
    expect(page.locator("#views strong")).to_have_text("Ours")
    expect(page.locator("#views")).to_contain_text("4 jobs")
