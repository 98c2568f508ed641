import re
from random import Random
from unittest.mock import Mock

import pytest
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.utils import timezone
from playwright.sync_api import expect

from jobs import monitor, operations
from jobs.dashboard.views import job_list
from jobs.errors import QueryTimeout
from jobs.models import Job, Worker
from tests.browser.conftest import sign_in
from tests.dashboard.test_console import make_worker
from tests.support.rows import make_job

pytestmark = pytest.mark.slow


def wait_for_a_refresh(page, **columns):
    """A new job shows that the page has been refreshed."""
    expect(page.locator(f"#job-{make_job(**columns)}")).to_be_attached()


def test_a_refresh_keeps_selection_text_focus_folds_and_scroll(open_page, monkeypatch):
    monkeypatch.setattr(job_list, "PAGE_SIZE", 30)
    ids = [make_job(tags={"tenant": str(n)}) for n in range(29)]
    crowded = make_job(labels=list("abcdefghijkl"))
    page = open_page("/ops/jobs/")
    page.locator(f"#job-{crowded} summary").click()
    search = page.locator(".facet", has_text="tenant").locator(".search")
    search.locator("summary").click()
    search.get_by_role("searchbox").fill("28")
    expect(search.locator(".search-results li")).to_have_text(["28 1"])
    # The first of these is the last row, which the new jobs push off the page.
    selected = [page.get_by_label(f"Tick job {id}", exact=True) for id in (ids[0], ids[20])]
    for box in selected:
        box.check()
    typed = page.get_by_label("Tag key")
    typed.press_sequentially("ten")
    page.evaluate("scrollTo(0, 60)")
    for _ in range(2):
        wait_for_a_refresh(page)
    expect(page.locator("#total")).to_have_text("32 jobs")
    for box in selected:
        expect(box).to_be_checked()
    expect(typed).to_have_value("ten")
    expect(typed).to_be_focused()
    expect(page.locator(f"#job-{crowded} .overflow .pill").first).to_be_visible()
    expect(search.get_by_role("searchbox")).to_have_value("28")
    expect(search.locator(".search-results li")).to_have_text(["28 1"])
    assert page.evaluate("scrollY") == 60
    rows = page.locator(".row").evaluate_all("rows => rows.map(row => +row.id.slice(4))")
    assert rows == [*range(crowded + 2, ids[1], -1), ids[0]]


def test_refreshed_counts_keep_the_filter_and_a_focused_row_keeps_focus(open_page):
    mail = [make_job("dead_lettered", queue="mail") for _ in range(2)]
    for _ in range(5):
        make_job("dead_lettered", queue="video")
    page = open_page("/ops/jobs/?queue=mail")
    states = page.locator("#facet-state a")
    expect(states).to_have_text(["dead-lettered 2"])
    page.keyboard.press("j")
    wait_for_a_refresh(page, state="succeeded", queue="mail")
    expect(states).to_have_text(["succeeded 1", "dead-lettered 2"])
    expect(page.locator(f"#job-{mail[1]} .name")).to_be_focused()


def point_at(page, locator):
    """Rest the pointer on an element. Returns a function that gives the link now under it."""
    box = locator.bounding_box()
    place = [box["x"] + box["width"] / 2, box["y"] + box["height"] / 2]
    page.mouse.move(*place)
    script = "at => document.elementFromPoint(...at).closest('a').getAttribute('href')"
    return lambda: page.evaluate(script, place)


def tenant_value(page, value):
    return page.locator(f"#sidebar .facet > .values a[href$='?tag.tenant={value}']")


def test_a_focused_value_keeps_its_target_as_counts_reorder_and_it_drops_out(open_page):
    for tenant in "aab":
        make_job(tags={"tenant": tenant})
    page = open_page("/ops/jobs/")
    tenant_value(page, "a").focus()
    for _ in range(2):
        make_job(tags={"tenant": "b"})
    expect(tenant_value(page, "b")).to_have_text("b 3")
    expect(tenant_value(page, "a")).to_be_focused()
    assert tenant_value(page, "b").bounding_box()["y"] < tenant_value(page, "a").bounding_box()["y"]
    for tenant in "cdefg" * 3:
        make_job(tags={"tenant": tenant})
    expect(tenant_value(page, "a").locator(".number")).to_be_hidden()
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile(r"tag\.tenant=a$"))


def test_the_value_under_the_pointer_stays_there_with_a_fresh_count(open_page):
    for tenant in "aab":
        make_job(tags={"tenant": tenant})
    page = open_page("/ops/jobs/")
    under_pointer = point_at(page, tenant_value(page, "b"))
    for _ in range(3):
        make_job("dead_lettered", labels=["new"], tags={"tenant": "b"})
    expect(tenant_value(page, "b")).to_have_text("b 4")
    expect(page.locator(".row")).to_have_count(6)
    assert under_pointer() == "/ops/jobs/?tag.tenant=b"


def test_new_rows_and_banners_wait_while_the_pointer_is_on_a_row(open_page):
    make_worker([])
    old = make_job()
    page = open_page("/ops/jobs/")
    expect(page.locator("#histogram .chart")).to_be_attached()
    under_pointer = point_at(page, page.locator(f"#job-{old} .name"))
    Worker.objects.all().delete()
    new = make_job()
    Job.objects.filter(id=old).update(state="cancelled", finished_at=timezone.now())
    expect(page.locator(f"#job-{old} .state")).to_have_text("cancelled")
    expect(page.locator("#total")).to_have_text("2 jobs")
    expect(page.get_by_text("Changes are waiting")).to_be_visible()
    assert under_pointer() == f"/ops/jobs/{old}/"
    page.mouse.move(1, 1)
    expect(page.locator(f"#job-{new}")).to_be_visible()
    expect(page.get_by_text("No worker is running")).to_be_visible()
    expect(page.get_by_text("Changes are waiting")).to_be_hidden()


def test_a_focused_pause_button_does_not_become_resume(open_page):
    make_job(queue="mail")
    page = open_page("/ops/queues/")
    page.get_by_role("button", name="Pause mail").focus()
    operations.pause_queue("mail", actor="bob")
    expect(page.locator("#queues .paused")).to_be_visible()
    expect(page.get_by_role("button", name="Resume mail")).to_have_count(0)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert monitor.list_queues()[0].paused_at


def test_an_open_search_gets_fresh_counts_and_says_when_it_cannot(open_page):
    for tenant in range(8):
        make_job(tags={"tenant": f"t{tenant}"})
    page = open_page("/ops/jobs/")
    search = page.locator(".facet", has_text="tenant").locator(".search")
    search.locator("summary").click()
    search.get_by_role("searchbox").fill("t7")
    found = search.locator(".search-results a[href$='?tag.tenant=t7']")
    expect(search.locator(".search-results li")).to_have_count(1)
    found.focus()
    make_job(tags={"tenant": "t7"})
    expect(found).to_have_text("t7 2")
    expect(found).to_be_focused()
    page.route("**/suggestions/*", lambda route: route.abort())
    expect(found.locator(".number")).to_be_hidden()
    page.get_by_label("Tag key").focus()
    expect(page.locator("#suggestions[data-stale]")).to_be_visible()
    page.unroute("**/suggestions/*")
    expect(found.locator(".number")).to_be_visible()
    expect(page.locator("#suggestions:not([data-stale])")).to_contain_text("tenant")


def test_any_change_of_a_list_keeps_each_element_its_meaning_and_the_focus(open_page, configure):
    configure(REFRESH_INTERVAL=3600)
    page, random = open_page("/ops/queues/"), Random(1)
    lists = [random.sample("abcdefgh", random.randint(1, 8)) for _ in range(200)]
    script = """lists => lists.map((names, step) => {
        const main = document.querySelector("main");
        const links = () => [...main.querySelectorAll("li a")];
        const focused = links()[step % 9];
        focused ? focused.focus() : document.activeElement.blur();
        const before = new Map(links().map(link => [link.href, link]));
        const items = names.map(name => `<li><a href="/${name}">${step}</a></li>`);
        const fresh = `<ul>${items.join(step % 3 ? " " : "")}</ul>`;
        htmx.swap(main, fresh, {swapStyle: "morph"}, {contextElement: main});
        const current = links().filter(link => !link.closest("[data-outdated]"));
        return {
            shown: current.map(link => link.pathname.slice(1) + link.text),
            outdated: links().filter(link => !current.includes(link) && link !== focused).length,
            same: links().every(link => (before.get(link.href) ?? link) === link),
            focus: !focused || before.get(document.activeElement.href) === focused,
        };
    })"""
    assert page.evaluate(script, lists) == [
        {"shown": [f"{name}{step}" for name in names], "outdated": 0, "same": True, "focus": True}
        for step, names in enumerate(lists)
    ]


def test_the_progress_page_says_when_it_loses_the_server(open_page, configure):
    configure(REFRESH_INTERVAL=3600)
    bulk = operations.prepare_action("requeue", [make_job("dead_lettered")], actor="ann")
    operations.confirm_action(bulk.id, actor="ann")
    page = open_page("/ops/queues/")
    page.route("**/advance/", lambda route: route.abort())
    page.goto(f"/ops/actions/{bulk.id}/")
    expect(page.get_by_text("This page is stale")).to_be_visible()
    page.unroute("**/advance/")
    expect(page.get_by_text("Requeued 1 job").first).to_be_visible()
    expect(page.get_by_text("This page is stale")).to_be_hidden()


def test_a_result_is_told_once_however_slowly_the_next_page_loads(open_page):
    page = open_page("/ops/queues/")
    ann = User.objects.get(username="ann")
    bulk = operations.prepare_action("requeue", [make_job("dead_lettered")], actor=ann)
    operations.confirm_action(bulk.id, actor=ann)
    page.clock.install()
    # After a 204 the browser stays on its page, as it does while it waits for a slow one.
    page.route("**/ops/jobs/", lambda route: route.fulfill(status=204))
    with page.expect_response("**/ops/jobs/"):
        page.goto(f"/ops/actions/{bulk.id}/", wait_until="commit")

    page.evaluate("window.polls = 0; advance.addEventListener('htmx:beforeSend', () => polls++)")
    page.clock.run_for(1000)

    assert page.evaluate("polls") == 0
    page.goto("/ops/queues/")
    expect(page.locator(".notices p")).to_have_text(["Requeued 1 job. See the result"])


def test_a_failed_refresh_marks_the_page_stale_until_one_works(open_page):
    page = open_page("/ops/jobs/")
    page.route("**/ops/jobs/", lambda route: route.fulfill(status=500, body="Broken"))
    expect(page.get_by_text("This page is stale")).to_be_visible()
    expect(page.get_by_text("No jobs yet")).to_be_visible()
    page.unroute("**/ops/jobs/")
    expect(page.get_by_text("This page is stale")).to_be_hidden()
    wait_for_a_refresh(page)


@pytest.mark.parametrize("rest", ["paused", "hidden"])
def test_refresh_rests(open_page, configure, rest):
    configure(REFRESH_INTERVAL=3600)
    page = open_page("/ops/queues/")
    page.clock.install()
    page.reload()
    page.evaluate("window.asked = 0; addEventListener('refresh', () => window.asked++)")

    def toggle(resting):
        if rest == "paused":
            page.locator("#live").click()
            expect(page.locator("#live")).to_have_text("paused" if resting else "live")
        else:
            redefine = "Object.defineProperty(document, 'hidden', {value, configurable: true})"
            page.evaluate(f"value => void {redefine}", resting)

    toggle(True)
    page.clock.run_for("02:00:00")
    assert page.evaluate("asked") == 0
    toggle(False)
    page.clock.run_for("01:00:00")
    assert page.evaluate("asked") > 0


def test_an_expired_sign_in_returns_to_the_same_view(open_page):
    make_job(tags={"tenant": "42"})
    page = open_page("/ops/jobs/?tag.tenant=42")
    Session.objects.all().delete()
    expect(page).to_have_url(re.compile("/sign-in/"))
    sign_in(page)
    expect(page).to_have_url(re.compile(r"/ops/jobs/\?tag\.tenant=42$"))
    expect(page.locator(".row")).to_have_count(1)


def test_an_empty_list_gains_its_chart_with_its_first_job(open_page):
    page = open_page("/ops/jobs/")
    expect(page.locator("#total")).to_have_text("0 jobs")
    expect(page.locator("#histogram")).to_be_hidden()
    wait_for_a_refresh(page)
    expect(page.locator("#histogram figcaption")).to_contain_text("1 scheduled")
    expect(page.locator("#histogram")).to_be_visible()


def test_the_chart_can_be_tried_again_while_refresh_is_paused(open_page, monkeypatch):
    make_job()
    with monkeypatch.context() as patch:
        patch.setattr(monitor, "get_histogram", Mock(side_effect=QueryTimeout))
        page = open_page("/ops/jobs/")
        page.locator("#live").click()
        expect(page.locator("#histogram")).to_contain_text("took too long")
        expect(page.locator("#total")).to_have_text("1 job")
        page.wait_for_function("() => !document.querySelector('.htmx-request')")
    page.locator("#histogram").get_by_role("link", name="Try again").click()
    expect(page.locator("#histogram figcaption")).to_contain_text("1 scheduled")
