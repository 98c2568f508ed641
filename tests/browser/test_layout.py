"""No page has a control outside the viewport, or text over other text, at any usual width."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from jobs.dashboard.views import job_list
from tests.dashboard.crawl import crawl, parameters_of, populate, route_of
from tests.dashboard.pages import ADMIN, Reader

pytestmark = pytest.mark.slow

WIDTHS = (390, 800, 1024, 1280)
FIND_FAULTS = Path(__file__).with_name("layout.js").read_text()


def each_route_with_and_without_a_tag(url):
    is_action = route_of(url) == "bulk"
    return [(route_of(url), "tag." in parameters_of(url), is_action and url.partition("?")[0])]


def find_faults(page):
    expect(page.locator("[data-placeholder], .htmx-request")).to_have_count(0)
    for width in WIDTHS:
        page.set_viewport_size({"width": width, "height": 800})
        yield from (f"{page.url} at {width}: {fault}" for fault in page.evaluate(FIND_FAULTS))


def test_every_page_fits_every_width(open_page, client, make_user, configure, monkeypatch):
    monkeypatch.setattr(job_list, "PAGE_SIZE", 14)
    client.force_login(make_user("crawler", *ADMIN))
    configure(REFRESH_INTERVAL=3600)
    starts = populate(name=lambda word: f"{word}{'Wide' * 15}")
    urls = [found.url for found in crawl(Reader(client), starts, each_route_with_and_without_a_tag)]
    assert {"overview", "jobs", "job", "queues", "audit", "bulk"} <= set(map(route_of, urls))
    page, faults = open_page("/sign-in/"), []
    for url in ["/sign-in/", "/ops/jobs/?unknown=1", *urls]:
        page.goto(url)
        faults += find_faults(page)
    assert not faults, "\n".join(faults)


def test_both_kinds_of_fault_are_found(open_page, configure):
    configure(REFRESH_INTERVAL=3600)
    page = open_page("/ops/queues/")
    assert list(find_faults(page)) == []
    page.locator("#account .popover").evaluate("menu => menu.style.right = '-300px'")
    page.locator("#workers h2").evaluate(
        "text => text.after(Object.assign(text.cloneNode(true), {id: 'copy'}))"
    )
    page.locator("#copy").evaluate("copy => copy.style.marginLeft = '-50px'")
    faults = {fault.partition(": ")[2] for fault in find_faults(page)}
    assert {"outside: “Sign out”", "overlap: “Live workers” and “Live workers”"} <= faults
