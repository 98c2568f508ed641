"""Messages, searches and erasure on pages, and who learns what from them."""

import logging
from io import StringIO

import pytest
from django.core.management import call_command

from jobs import monitor, operations
from jobs.dashboard.views import search
from jobs.models import StoredSearch
from jobs.monitor import scanning
from jobs.testing import drain
from tests.dashboard.crawl import crawl, route_of
from tests.dashboard.pages import HTMX
from tests.handlers.dashboard import leaky
from tests.support.rows import dump, make_job

MESSAGE, PAYLOAD = "message-marker", "payload-marker"
FILTERED = ["", "jobs/", "jobs/counts/", "jobs/facets/", "jobs/histogram/", "jobs/export.csv"]
FILTERED += ["jobs/breakdown/", "dead-letters/", "timings/", "timings/compare/"]
FILTERED += ["api/jobs/", "api/timings/"]


@pytest.fixture
def dead(db):
    make_job("dead_lettered", error="Something else")
    return make_job("dead_lettered", error=f"{MESSAGE}\nline 2", kwargs={"a": PAYLOAD})


def search_for(reader, text):
    return reader.get("/ops/jobs/").press("Search", text=text)


def everything_seen(reader, starts):
    pages = list(crawl(reader, ["/ops/", *starts], lambda url: [route_of(url)]))
    links = [page.url for page in pages]
    for page in pages:
        for name in ("href", "action", "formaction", "hx-get", "hx-post"):
            links += [element[name] for element in page.soup.select(f"[{name}]")]
    return "".join(page.html for page in pages), "".join(links)


@pytest.mark.smoke
def test_each_role_sees_only_its_markers_and_no_url_log_or_table_has_one(
    dead, viewer, operator, developer, admin, caplog
):
    caplog.set_level(logging.DEBUG)
    assert search_for(developer, PAYLOAD).ids == []
    results = [search_for(developer, MESSAGE), search_for(admin, PAYLOAD)]
    assert [page.ids for page in results] == [[dead], [dead]]
    job = [f"/ops/jobs/{dead}/", f"/ops/api/jobs/{dead}/"]
    roles = [(viewer, []), (operator, []), (developer, [MESSAGE]), (admin, [MESSAGE, PAYLOAD])]
    for reader, allowed in roles:
        text, links = everything_seen(reader, job + [p.url for p in results[: len(allowed)]])
        assert [marker for marker in (MESSAGE, PAYLOAD) if marker in text] == allowed
        assert "marker" not in links
        assert "marker" not in str(reader.client.cookies)
    call_command("backwave_jobs", "show", str(dead), stdout=(shown := StringIO()))
    assert "marker" not in caplog.text + dump() + shown.getvalue()


def test_a_search_serves_only_those_who_could_have_made_it(dead, operator, developer, admin):
    in_errors, in_payloads = (
        operations.search("marker", within=[part]).id for part in ("error", "payload")
    )
    failure = f"failures/{monitor.get_job(dead).fingerprint}/"
    for reader, id, status in [
        *((operator, in_errors, 403), (operator, 999, 403), (developer, in_payloads, 403)),
        *((developer, in_errors, 200), (admin, in_payloads, 200), (admin, 999, 400)),
    ]:
        for path in (*FILTERED, failure, "api/facets/?key=a&"):
            url = f"/ops/{path}{'' if '?' in path else '?'}search_id={id}"
            assert reader.client.get(url).status_code == status, url
    prepared = admin.post(f"/ops/jobs/matching/requeue/?search_id={in_payloads}")
    for url in (
        prepared.url,
        prepared.find(".count-line")["href"],
        f"/ops/searches/{in_payloads}/",
    ):
        assert developer.get(url).status == 403
    suggestions = f"/ops/jobs/suggestions/?key=a&filter=search_id%3D{in_payloads}"
    assert developer.get(suggestions).status == 403
    for path in ("jobs/matching/cancel/", "api/jobs/cancel/"):
        assert developer.post(f"/ops/{path}?search_id={in_payloads}").status == 403
    assert operator.post("/ops/searches/", {"text": "a"}).status == 403
    assert developer.post("/ops/searches/", {"text": "a", "within": "payload"}).status == 403


def test_rows_show_the_first_line_and_a_page_is_audited_once(dead, developer):
    assert developer.get("/ops/jobs/").texts(".message") == [MESSAGE, "Something else"]
    developer.get("/ops/jobs/"), developer.get("/ops/jobs/", HTMX)
    developer.get("/ops/jobs/?queue=default")
    assert [entry.action for entry in monitor.list_audit()] == ["view_errors"] * 2
    assert len(monitor.list_audit(job_id=dead)) == 2


def test_a_large_search_shows_its_progress_and_can_be_stopped(dead, developer, monkeypatch):
    monkeypatch.setattr(scanning, "PAGE", 1)
    monkeypatch.setattr(search, "WORK_SECONDS", 0)
    page = search_for(developer, "traceback")
    assert "1 scanned, and 1 found so far" in page.text("#search")
    unfinished = developer.get(f"/ops/jobs/?search_id={StoredSearch.objects.get().id}")
    assert "has not looked at every job" in unfinished.text()
    assert "found 2 of 2 jobs" in page.press("Continue").press("Continue").text("#searched")
    assert search_for(developer, "traceback").press("Stop").url == "/ops/jobs/"
    assert StoredSearch.objects.count() == 1


def test_each_message_opens_and_requeues_the_jobs_that_it_counted(developer):
    def die(text, count):
        ids = [leaky.enqueue(f"Order {n}88213: {text}", True) for n in range(count)]
        drain()
        return ids

    gateway, _ = die("502 Bad Gateway", 3), die("card_declined", 2)
    page = developer.get(f"/ops/failures/{monitor.list_failures()[0].fingerprint}/")
    assert page.texts("#messages .text") == ["Order …: 502 Bad Gateway", "Order …: card_declined"]
    die("502 Bad Gateway", 1)
    assert page.follow("#messages .number").ids == gateway[::-1]
    assert page.follow("#messages .text").text("#affected h2") == "3 dead letters now"
    page.press("Requeue 3").press("Requeue 3 jobs")
    assert [job.id for job in monitor.list_jobs() if job.state == "scheduled"] == gateway[::-1]


def test_erasing_asks_for_the_count(dead, admin, developer):
    assert developer.post("/ops/jobs/matching/erase/?queue=default").status == 403
    assert developer.post(f"/ops/api/jobs/{dead}/erase/").status == 403
    page = admin.get(f"/ops/jobs/{dead}/").press("Erase…")
    assert "This cannot be undone" in page.text()
    refused = page.press("Erase 1 job", count="2")
    assert (refused.status, monitor.count_jobs()) == (400, 2)
    done = refused.press("Erase 1 job", count=" 1 ")
    assert (done.status, monitor.get_job(dead)) == (200, None)
    assert "Erased 1 job." in done.text(".notices")
    reply = admin.client.post("/ops/api/jobs/erase/?queue=default", content_type="application/json")
    assert reply.json()["moved"] == 1
