import pytest
from playwright.sync_api import expect

from jobs import JobQuery, monitor
from tests.handlers.batches import make_batch

pytestmark = pytest.mark.slow


def test_from_the_overview_to_a_stuck_run_whose_summary_then_runs_once(open_page, processes):
    processes.manage("backwave_worker", "--skip-checks", "--poll", "0.1")
    invoices = [
        {"name": "invoice", "dies": int(n < 3), "then": [{"name": "pdf"}]} for n in range(20)
    ]
    id = make_batch("billing", invoices, on_success={"name": "summary"}).enqueue()
    page = open_page("/ops/")
    page.locator("#failed-batches").get_by_role("link", name="billing").click()
    expect(page.locator("#on_success")).to_contain_text("waits for these to succeed: 3 dead")
    page.get_by_role("button", name="Requeue 3").click()
    page.get_by_role("button", name="Requeue 3 jobs").click()
    expect(page.locator("#on_success .state")).to_have_text("succeeded")
    expect(page.locator("#heading .state")).to_have_text("succeeded")
    assert monitor.count_jobs(JobQuery(batch_id=id)) == 41
