import pytest
from playwright.sync_api import expect

from jobs import JobQuery, monitor
from tests.handlers.failures import fetch
from tests.support.rows import make_job

pytestmark = pytest.mark.slow


def test_from_the_overview_to_the_failing_line_a_fix_and_its_regression(
    open_page, processes, tmp_path
):
    rates = tmp_path / "rates"
    processes.manage("backwave_worker", "--skip-checks", "--poll", "0.1")
    fetch.enqueue(str(rates))
    page = open_page("/ops/")
    page.locator("#failures a.group", has_text="FileNotFoundError").click()
    expect(page.locator("h1")).to_have_text("FileNotFoundError in tests.handlers.failures:fetch")
    expect(page.locator("#evidence").get_by_text("Path(path).read_text()").first).to_be_visible()

    rates.write_text("1.08")
    page.get_by_role("button", name="Requeue all 1").click()
    page.get_by_role("button", name="Requeue 1 job").click()
    expect(page.locator("#affected h2")).to_have_text("No dead letters now")
    expect(page.locator("#newest .state")).to_have_text("succeeded")
    expect(page.locator("#history figcaption")).to_contain_text("1 ended in a dead letter")
    page.get_by_label("Note, for the audit log").fill("The file is back.")
    page.get_by_role("button", name="Resolve").click()
    expect(page.locator("#status")).to_have_text("resolved")

    rates.unlink()
    fetch.enqueue(str(rates))
    expect(page.locator("#status")).to_have_text("regressed")
    expect(page.locator("#notes")).to_contain_text("The file is back.")
    page.get_by_role("link", name="Update the actions").click()
    expect(page.get_by_role("button", name="Resolve")).to_be_visible()


def test_one_messages_jobs_are_requeued_within_four_clicks_of_the_overview(open_page):
    causes = ["502 Bad Gateway", "card_declined", "insufficient_funds"]
    for number in range(10):
        make_job("dead_lettered", error=f"Order {88213 + number} was refused: {causes[number % 3]}")
    page = open_page("/ops/")
    page.locator("#failures a.group").click()
    expect(page.locator("#messages li")).to_have_count(3)
    make_job("dead_lettered", error="Order 99999 was refused: 502 Bad Gateway")
    expect(page.locator("#affected h2")).to_have_text("11 dead letters now")
    page.locator("#messages li", has_text="502").get_by_role("button", name="Requeue 4").click()
    page.get_by_role("button", name="Requeue 4 jobs").click()
    expect(page.locator(".notices")).to_contain_text("Requeued 4 jobs")
    [requeued] = monitor.get_message_groups(JobQuery(state="scheduled"))
    assert (requeued.text, requeued.jobs) == ("Order … was refused: 502 Bad Gateway", 4)

    page.get_by_role("searchbox").fill("CARD_declined")
    page.get_by_role("searchbox").press("Enter")
    expect(page.locator("#affected h2")).to_have_text("3 dead letters now")
