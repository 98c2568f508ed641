"""Every count on every page leads to that many rows."""

import copy
import html
import math
import re
from collections import Counter
from dataclasses import replace
from functools import cache
from urllib.parse import urlsplit

import pytest

from jobs import monitor
from jobs.core.actions import MOVES_BY_QUERY, Action
from jobs.dashboard.components import queue_table
from jobs.dashboard.links import Link
from jobs.dashboard.views import job_list
from tests.dashboard.crawl import crawl, parameters_of, populate, route_of
from tests.dashboard.pages import HTMX, text_of

# Not a job's id, a percentile's name, a share or a length of time.
COUNT = re.compile(
    r"(?<![#\d.,:+p-])\d[\d,]*(?![\d.,:%-]| ?(ms|s|min|h|d|y|minutes?|hours?|days?)\b)"
)
COUNTED = "main :is(a[href^='/ops/'], button[formaction*='/matching/'])"
JOB_LISTS = ("jobs", "selected-jobs")


def each_parameter_on_each_route(url):
    return [(route_of(url), name) for name in ("", *parameters_of(url))]


def count_in(element):
    if element.select_one(".hit-area"):
        by_state = element["aria-label"].rpartition(": ")[2]
        return sum(int(found[0].replace(",", "")) for found in COUNT.finditer(by_state))
    element = copy.copy(element)
    for other in element.select("time, bdi"):
        other.decompose()
    found = COUNT.search(text_of(element))
    return found and int(found[0].replace(",", ""))


class CountChecker:
    def __init__(self, reader, of_each_kind=math.inf):
        """On each page, it checks that many links with the same route and parameters."""
        self.reader, self.of_each_kind, self.checked = reader, of_each_kind, []
        self.count_jobs = cache(self.count_jobs)

    def count_jobs(self, url):
        """Over all pages of a list. Parsing each one properly would take most of the test."""
        text = self.reader.client.get(url, headers=HTMX).content.decode()
        older = re.search(r'href="([^"]+)" rel="next"', text)
        return text.count('<li id="job-') + (
            self.count_jobs(html.unescape(older[1])) if older else 0
        )

    def count_table_rows(self, url):
        page = self.reader.get(url)
        following = page.soup.select_one("[rel=next]")
        rows = len(page.soup.select_one("main table").select("tbody tr"))
        return rows + (self.count_table_rows(following["href"]) if following else 0)

    def follow(self, page, link):
        """The count that the link should show."""
        url = link["href"]
        if link.has_attr("aria-current"):
            # This value is in the filter already, and its link removes it.
            return self.count_jobs(f"/ops/jobs/?{urlsplit(page.url).query}")
        if route_of(url) in JOB_LISTS:
            return self.count_jobs(url)
        if route_of(url) == "alert":
            shown = link.find_parent("ul").select(":scope > li")[:-1]
            return len(self.reader.get(url).texts("#firing li")) - len(shown)
        if " more" in text_of(link):
            shown = link.find_parent("section").select(":scope > .values > li, tbody tr")
            return self.count_table_rows(url) - len(shown)
        return count_in(self.reader.get(url).find("h1"))

    def press(self, page, button):
        """The number of jobs that a button's confirmation lists."""
        groups = page.reader.post(button["formaction"]).soup.select(
            ".selected-groups > li > a:first-child"
        )
        return sum(self.count_jobs(link["href"]) for link in groups)

    def find_counts(self, page):
        """Each element that shows a count, with that count and the number of rows behind it."""
        kinds = Counter()
        for element in page.soup.select(COUNTED):
            if (shown := count_in(element)) is None:
                continue
            target = element.get("href") or element["formaction"]
            kinds[kind := (route_of(target), *sorted(parameters_of(target)))] += 1
            if kinds[kind] <= self.of_each_kind:
                check = self.follow if element.name == "a" else self.press
                yield element, shown, check(page, element)

    def find_wrong(self, starts):
        for page in crawl(self.reader, starts, each_parameter_on_each_route):
            for element, shown, found in self.find_counts(page):
                self.checked.append(route_of(page.url))
                if shown != found:
                    target = element.get("href") or element["formaction"]
                    yield f"{page.url} shows “{text_of(element)}”, and {target} has {found}"


@pytest.fixture
def starts(db, monkeypatch):
    monkeypatch.setattr(job_list, "PAGE_SIZE", 20)
    monkeypatch.setattr(queue_table, "OVERVIEW_ROWS", 2)
    return populate()


@pytest.mark.slow
def test_every_count_leads_to_that_many_rows(admin, starts, pytestconfig):
    checker = CountChecker(admin, 1 if pytestconfig.option.no_release else math.inf)
    assert list(checker.find_wrong(starts)) == []
    with_counts = {"overview", "facets", "histogram", "dead-letters", "queues", "audit", "bulk"}
    with_counts |= {"breakdown", "failure", "timings", "comparison", "views", "alerts"}
    assert with_counts <= set(checker.checked)


@pytest.mark.slow
@pytest.mark.parametrize(
    "filters",
    [
        "tag.tenant=a&failed_since=-7d",
        "not.tag.tenant=a&finished_since=-4h&error_type=shop.Declined",
        "has=region&unmuted=dead_letters&queue=mail&release=newer",
        "failed_until=-1h&enqueued_since=-3d&failure_status=muted",
    ],
)
def test_every_button_confirms_exactly_the_jobs_that_its_page_shows(admin, starts, filters):
    def jobs_behind(page):
        url = (
            page.url if route_of(page.url) == "jobs" else page.find("h1 a, #affected h2 a")["href"]
        )
        return set(admin.all_ids(url))

    pressed, urls = 0, [f"/ops/{path}?{filters}" for path in ("jobs/", "dead-letters/")]
    for page in crawl(admin, urls, lambda url: [route_of(url) == "failure" and urlsplit(url).path]):
        for button in page.soup.select("button[formaction*='/matching/']"):
            action = Action(urlsplit(button["formaction"]).path.split("/")[-2])
            groups = admin.post(button["formaction"]).soup.select(
                ".selected-groups > li > a:first-child"
            )
            shown = map(monitor.get_job, jobs_behind(page))
            movable = {job.id for job in shown if job.state in MOVES_BY_QUERY[action]}
            assert {id for link in groups for id in admin.all_ids(link["href"])} == movable
            pressed += bool(movable)
    assert pressed >= 4


def test_a_wrong_count_is_found(admin, starts, monkeypatch):
    queues = [replace(queue, due=queue.due + 1) for queue in monitor.list_queues()]
    monkeypatch.setattr(monitor, "list_queues", lambda: queues)
    assert "phase=due" in next(CountChecker(admin).find_wrong(["/ops/queues/"]))


def test_a_link_that_loses_part_of_its_filter_is_found(admin, starts, monkeypatch):
    monkeypatch.setattr(Link, "during", lambda link, *period: link)
    assert "/ops/jobs/histogram/" in next(CountChecker(admin).find_wrong(["/ops/jobs/histogram/"]))
