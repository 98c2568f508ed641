import re

import pytest
from playwright.sync_api import expect

from jobs import JobQuery, JobState, monitor
from jobs.dashboard.views import bulk_action
from jobs.operations import moving
from tests.browser.conftest import seed
from tests.support.rows import make_job

pytestmark = pytest.mark.slow

DEAD = JobQuery(state=JobState.DEAD_LETTERED)


def dead_ids():
    return {job.id for job in monitor.iter_jobs(DEAD)}


@pytest.fixture
def dead_letter(transactional_db):
    make_job("dead_lettered", tags={"tenant": "7"})
    make_job("succeeded", tags={"tenant": "42"})
    runnable = {"wire_name": "dashboard-leaky", "kwargs": {"token": "t"}}
    return make_job("dead_lettered", tags={"tenant": "42"}, **runnable)


@pytest.mark.smoke
def test_from_a_pill_to_a_requeued_job_that_runs(open_page, dead_letter, processes):
    processes.manage("backwave_worker", "--skip-checks")
    page = open_page("/ops/jobs/")
    page.locator(f"#job-{dead_letter} .pill").click()
    expect(page.locator("#total")).to_have_text("2 jobs")
    page.locator("#sidebar").get_by_role("link", name="dead-lettered").click()
    expect(page.locator("#total")).to_have_text("1 job")
    page.go_back()
    expect(page.locator(".row")).to_have_count(2)
    page.get_by_role("link", name=f"dashboard-leaky #{dead_letter}").click()
    page.get_by_role("button", name="Requeue").click()
    expect(page.locator(".heading .state")).to_have_text("succeeded")
    expect(page.locator("#attempts > li")).to_have_count(2)
    assert page.evaluate("JSON.stringify([sessionStorage, localStorage])").count("token") == 0


def test_filtering_counts_and_actions_work_without_javascript(open_page, dead_letter):
    page = open_page("/ops/jobs/", java_script_enabled=False)
    page.get_by_label("Tag key").fill("tenant ")
    page.get_by_label("Tag value").fill(" 42")
    page.get_by_label("Tag value").press("Enter")
    expect(page).to_have_url(re.compile(r"/ops/jobs/\?tag\.tenant=42$"))
    page.get_by_role("link", name="Show the counts").click()
    page.get_by_role("link", name="dead-lettered 1").click()
    expect(page.locator(".row")).to_have_count(1)
    page.get_by_label(f"Tick job {dead_letter}").check()
    page.locator("#selected-actions").get_by_role("button", name="Requeue").click()
    page.get_by_role("button", name="Requeue 1 job").click()
    expect(page.get_by_text("No job matches this filter")).to_be_visible()
    assert monitor.get_job(dead_letter).state is JobState.SCHEDULED


def test_four_clicks_lead_from_the_overview_to_the_requeued_incident(open_page, configure):
    incident = seed(3000)
    configure(REFRESH_INTERVAL=60)
    before = dead_ids()
    page = open_page("/ops/")
    page.locator("#failures a.group", has_text=incident.error_type.rpartition(".")[2]).click()
    suspect = page.locator(".suspect .pill").first
    expect(suspect).to_contain_text(incident.tag.value)
    suspect.click()
    page.get_by_role("button", name=f"Requeue all {len(incident.job_ids)}").click()
    page.get_by_role("button", name=f"Requeue {len(incident.job_ids)} jobs").click()
    expect(page.get_by_role("status")).to_contain_text(f"Requeued {len(incident.job_ids)} jobs.")
    assert before - dead_ids() == set(incident.job_ids)


def test_the_progress_page_carries_a_long_action_to_its_end(open_page, monkeypatch):
    monkeypatch.setattr(moving, "SIZE", 2)
    monkeypatch.setattr(bulk_action, "WORK_SECONDS", 0)
    for _ in range(7):
        make_job("dead_lettered")
    page = open_page("/ops/dead-letters/")
    page.get_by_role("button", name="Requeue all 7").click()
    page.get_by_role("button", name="Requeue 7 jobs").click()
    expect(page.get_by_role("status")).to_contain_text("Requeued 7 jobs.")
    expect(page.get_by_text("No dead letters")).to_be_visible()


def test_a_pause_takes_a_reason_and_enter_alone_pauses_nothing(open_page):
    for queue in ("mail", "video"):
        make_job(queue=queue)
    page = open_page("/ops/queues/")
    page.get_by_label("Reason").fill("No encoder.")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Pause video").click()
    expect(page.get_by_role("status")).to_contain_text("video is paused")
    assert [(e.queue, e.reason) for e in monitor.list_audit()] == [("video", "No encoder.")]


def test_the_keyboard_filters_selects_and_jumps(open_page, dead_letter):
    page = open_page("/ops/jobs/")
    keys = page.keyboard
    keys.press("/")
    keys.type("ten")
    expect(page.locator("#suggestions a")).to_have_text(["tenant key 3"])
    keys.press("ArrowDown")
    keys.press("Enter")
    expect(page.get_by_label("Tag value")).to_be_focused()
    expect(page.locator("#suggestions a")).to_have_text(["42 2", "7 1"])
    keys.press("ArrowDown")
    keys.press("Enter")
    expect(page.locator("#total")).to_have_text("2 jobs")
    for key in "jjkx":
        keys.press(key)
    expect(page.get_by_label(f"Tick job {dead_letter}")).to_be_checked()
    expect(page.locator("#selected-count")).to_have_text("1 ticked")
    keys.press("#")
    keys.type(f"{dead_letter}\n")
    expect(page.locator("h1")).to_have_text(f"dashboard-leaky #{dead_letter}")
