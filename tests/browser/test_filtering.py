"""The filter form, exclusion and the sidebar, by mouse and by keyboard."""

import pytest
from playwright.sync_api import expect

from tests.support.rows import make_job

pytestmark = pytest.mark.slow

# Each visible control that leaves the window, or whose text spills out of it from top to bottom.
MISFITS = """(selector) => [...document.querySelectorAll(selector)].filter((element) => {
    const box = element.getBoundingClientRect();
    const isLow = box.height < parseFloat(getComputedStyle(element).fontSize);
    return element.checkVisibility() && (box.left < 0 || box.right > innerWidth || isLow);
}).map((element) => element.outerHTML.slice(0, 80))"""


@pytest.fixture
def page(open_page, configure):
    configure(REFRESH_INTERVAL=3600)
    make_job("dead_lettered", tags={"tenant": "a & b"}, labels=["billing"])
    make_job("dead_lettered", tags={"tenant": "7"}, labels=["billing"])
    page = open_page("/ops/jobs/")
    page.locator("#sidebar .values").first.wait_for()
    return page


def test_alt_click_excludes_a_pill_even_an_active_one(page):
    page.locator(".row .pill", has_text="a & b").click(modifiers=["Alt"])
    expect(page.locator(".chip")).to_have_text(["not tenant a & b"])
    page.locator(".row .pill", has_text="billing").click()
    page.locator(".row .pill.active").click(modifiers=["Alt"])
    expect(page.locator(".chip")).to_have_text(["not tenant a & b", "not billing"])


def test_the_sidebar_is_one_key_or_one_skip_link_away(page):
    for key in ("Tab", "Tab", "Enter", "Tab"):
        page.keyboard.press(key)
    expect(page.locator("#sidebar a").first).to_be_focused()
    for key in ("j", "c", "ArrowDown"):
        page.keyboard.press(key)
    expect(page.locator("#sidebar a:focus")).to_have_text("billing 2")
    page.keyboard.press("-")
    expect(page.locator(".chip")).to_have_text(["not billing"])


def test_after_back_the_form_matches_the_url(page):
    page.get_by_text("More filters").click()
    page.locator("select[name=state]").select_option("running")
    page.get_by_role("button", name="Apply").click()
    page.wait_for_url("**/?state=running")
    page.go_back()
    page.get_by_label("Tag value").fill("billing")
    page.keyboard.press("Enter")
    page.wait_for_url("**label=billing")
    assert page.url.endswith("/jobs/?label=billing")


def test_a_suggestion_applies_the_rest_of_the_form(page):
    page.get_by_text("More filters").click()
    page.locator("input[name=queue]").fill("default")
    page.get_by_label("Tag value").fill("bill")
    page.locator("#suggestions li > a", has_text="billing").click()
    page.wait_for_url("**/jobs/?queue=default&label=billing")


@pytest.mark.parametrize("font_size", [16, 32])
def test_menus_stay_in_view_however_the_chips_wrap(page, font_size):
    browser = page.context.new_cdp_session(page)
    browser.send("Page.setFontSizes", {"fontSizes": {"standard": font_size}})
    for chips in (2, 3, 5):
        page.goto("/ops/jobs/?" + "&".join(f"label=a-rather-long-label-{n}" for n in range(chips)))
        assert (
            page.evaluate("getComputedStyle(document.documentElement).fontSize") == f"{font_size}px"
        )
        for menu in page.locator("#filter summary").all():
            menu.evaluate("(summary) => summary.click()")
            for width in (390, 800, 1024, 1280):
                page.set_viewport_size({"width": width, "height": 800})
                assert (
                    page.evaluate(MISFITS, "#filter :is(a, button, input, select, summary)") == []
                )
