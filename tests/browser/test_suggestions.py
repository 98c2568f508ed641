"""Suggestions are asked for after a delay and take a while, so a quick reader can outrun them."""

import pytest
from playwright.sync_api import expect

from tests.support.rows import make_job
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow


@pytest.fixture
def page(open_page, configure):
    """The job list. Its timers stand still until ``clock.run_for``."""
    configure(REFRESH_INTERVAL=3600)
    for tenant in range(30):
        make_job(tags={"tenant": str(tenant)})
    page = open_page("/ops/jobs/")
    page.clock.install(time=0)
    page.reload()
    page.wait_for_load_state("networkidle")
    page.clock.pause_at(600)
    page.evaluate("""() => {
        window.asked = window.answered = 0;
        addEventListener("htmx:beforeSend", () => window.asked++);
        addEventListener("htmx:afterRequest", () => window.answered++);
    }""")
    return page


def settle(page):
    page.clock.run_for(1000)
    wait_for(lambda: page.evaluate("asked === answered"))


@pytest.mark.parametrize(
    ("keys", "shown"),
    [(["ArrowDown", "Enter"], "0 1"), (["a", "n", "t", "Tab"], "0 1"), (["Escape"], None)],
    ids=["chosen", "typed in full", "closed"],
)
def test_keys_are_not_suggested_after_the_reader_has_moved_on(page, keys, shown):
    suggestions = page.locator("#suggestions a")
    page.keyboard.press("/")
    expect(suggestions).to_have_text(["tenant key 30"])
    page.keyboard.type("ten")
    for key in keys:
        page.keyboard.press(key)
    settle(page)
    first = [" ".join(text.split()) for text in suggestions.all_text_contents()[:1]]
    assert first == ([shown] if shown else [])


def test_typing_reopens_closed_suggestions(page):
    page.keyboard.press("/")
    page.keyboard.press("Escape")
    page.keyboard.type("ten")
    settle(page)
    expect(page.locator("#suggestions a")).to_have_text(["tenant key 30"])


@pytest.mark.parametrize("place", ["filter bar", "sidebar"])
def test_a_late_answer_leaves_the_focused_suggestion(page, place):
    if place == "sidebar":
        page.locator("#sidebar .search summary").click()
        suggestions = page.locator("#sidebar .search-results a")
    else:
        page.get_by_label("Tag key").fill("tenant")
        page.get_by_label("Tag value").focus()
        suggestions = page.locator("#suggestions a")
    expect(suggestions.first).to_have_text("0 1")
    held = []
    page.route("**/suggestions/*", lambda route: held.append(route))
    page.keyboard.type("2")
    page.clock.run_for(1000)
    # Playwright delivers routes only during a call.
    wait_for(lambda: page.title() and held)
    page.keyboard.press("ArrowDown")
    held.pop().continue_()
    settle(page)
    assert page.evaluate("document.activeElement.innerText").split() == ["0", "1"]
