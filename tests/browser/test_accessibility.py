import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from backwave_dash.sample.watching import save_view_and_alerts
from jobs import JobQuery, monitor, operations
from jobs.alerts.checking import check_alerts
from jobs.dashboard.views import job_list, triage
from tests.browser.conftest import seed
from tests.dashboard.test_console import make_worker
from tests.support.rows import make_job

pytestmark = pytest.mark.slow

WCAG = {"runOnly": ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa"], "resultTypes": ["violations"]}
FIND_VIOLATIONS = """async options =>
    (await axe.run(options)).violations.map(found => [found.id, found.nodes[0].html])"""
LOOKS = [("light", 1280), ("dark", 360)]


@pytest.mark.timeout(600)
def test_every_page_passes_axe_in_both_themes_and_fits_a_phone(open_page, configure, monkeypatch):
    monkeypatch.setattr(job_list, "PAGE_SIZE", 8)
    monkeypatch.setattr(triage, "GROUPS", 4)
    configure(REFRESH_INTERVAL=3600)
    incident = seed(1500)
    long = "wide" * 25
    odd = make_job("dead_lettered", wire_name=long, labels=[*"abcdefghij"], tags={long: long * 5})
    make_job("running")
    make_worker(["default"])
    operations.pause_queue("bulk", actor="ann", reason=long)
    done = operations.prepare_action("cancel", JobQuery(queue="reports"), actor="ann")
    operations.confirm_action(done.id, actor="ann")
    operations.advance_action(done.id, 60)
    asked = operations.prepare_action("requeue", JobQuery(queue="critical"), actor="ann")
    paths = ["", "jobs/", f"jobs/?state=dead_lettered&has={long}", "jobs/?label=none"]
    paths += ["jobs/facets/", f"jobs/{odd}/", f"jobs/{min(incident.job_ids)}/", "dead-letters/"]
    paths += ["queues/", "audit/", f"actions/{asked.id}/", f"actions/{done.id}/", "jobs/?tenant=1"]
    paths += [
        f"actions/{asked.id}/jobs/",
        f"failures/{monitor.get_job(incident.job_ids[0]).fingerprint}/",
    ]
    paths += ["jobs/breakdown/?by=tag.tenant&sort=failure_rate&not.label=Billing&not.has=order"]
    paths += ["jobs/filter/?enqueued_since=1/2/26", "../sign-in/", f"jobs/{odd}/edit/"]
    save_view_and_alerts(), list(check_alerts())
    paths += ["views/", "alerts/", "alerts/new/"]
    paths += ["timings/?period=7d", "timings/compare/?old=v41&new=v42"]
    page, axe, faults = open_page("/ops/audit/"), Axe(), []
    for path in paths:
        page.goto(f"/ops/{path}")
        if page.locator("#sidebar").count():
            expect(page.locator("#sidebar .facets")).to_be_attached()
        if page.locator("#histogram").is_visible():
            expect(page.locator("#histogram .chart")).to_be_attached()
        # Axe.run would load the script again for each look, and send back every rule's result.
        page.evaluate(axe.axe_script)
        for scheme, width in LOOKS:
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 800})
            faults += [(path, scheme, *found) for found in page.evaluate(FIND_VIOLATIONS, WCAG)]
            if page.evaluate("document.documentElement.scrollWidth") > width:
                faults.append((path, width, "scrolls sideways"))
    assert faults == []
