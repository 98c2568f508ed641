import pytest
from django.contrib.sessions.models import Session
from playwright.sync_api import expect

from jobs import JobQuery, monitor, operations
from jobs.dashboard.views import job_list
from tests.browser import operators
from tests.browser.conftest import sign_in
from tests.browser.operators import JOBS, box, confirm, press_for_selected, select
from tests.support.rows import make_job

pytestmark = pytest.mark.slow


def dead_letters(count):
    runnable = {"wire_name": "dashboard-leaky", "kwargs": {"token": "t"}}
    return [make_job("dead_lettered", **runnable) for _ in range(count)]


def ids_in(state):
    return {job.id for job in monitor.list_jobs(JobQuery(state=state))}


def test_jobs_that_a_rival_has_run_do_not_run_again(open_page, processes):
    ids = dead_letters(4)
    processes.manage("backwave_worker", "--skip-checks")
    operators.requeue_what_a_rival_has_run(open_page, ids)


def test_a_rivals_cancel_is_not_undone(open_page):
    operators.requeue_what_a_rival_has_cancelled(open_page, dead_letters(2))


@pytest.mark.smoke
def test_a_rows_button_keeps_its_meaning(open_page):
    [id] = dead_letters(1)
    page = open_page(JOBS)
    operations.cancel([id], actor="bob")
    operators.wait_to_see(page, [id], "cancelled")
    page.get_by_label(f"Requeue job {id}").click()
    expect(page.locator(".notices")).to_contain_text(operators.CHANGED)
    assert ids_in("cancelled") == {id}


@pytest.mark.parametrize("script", [True, False], ids=["script", "no-script"])
def test_ticks_survive_paging_and_going_back_until_they_are_used(open_page, monkeypatch, script):
    monkeypatch.setattr(job_list, "PAGE_SIZE", 4)
    ids = dead_letters(8)
    page = open_page(JOBS, java_script_enabled=script)

    def turn(name, to):
        page.locator("#paging > :visible", has_text=name).click()
        box(page, to).wait_for()
        page.wait_for_load_state()

    select(page, ids[4:])
    turn("Older", ids[0])
    select(page, ids[:2])
    turn("Newest", ids[7])
    box(page, ids[7]).uncheck()
    press_for_selected(page, "Cancel")
    expect(page.locator("h1")).to_have_text("Cancel 5 jobs?")
    page.get_by_role("link", name="Go back").click()
    expect(page.locator(".row input:checked")).to_have_count(3)
    if script:
        expect(page.locator("#selected-count")).to_have_text("5 ticked, 2 not on this page")
    page.goto(f"{JOBS}?queue=default")
    expect(page.locator("#selected-actions")).to_be_hidden()
    page.go_back()
    press_for_selected(page, "Cancel")
    confirm(page, "Cancel 5 jobs")
    assert ids_in("cancelled") == {*ids[:2], *ids[4:7]}
    expect(page.locator("#selected-actions")).to_be_hidden()


def test_succeeded_jobs_need_a_tick_of_their_own_and_a_lost_sign_in_loses_nothing(
    open_page, configure
):
    # A refresh would notice the lost sign-in before the click.
    configure(REFRESH_INTERVAL=3600)
    done = {make_job("succeeded") for _ in range(3)}
    [dead] = dead_letters(1)
    page = open_page(JOBS)
    page.get_by_label("Tick every job on this page").check()
    press_for_selected(page, "Requeue")
    expect(page.locator("h1")).to_have_text("Requeue 1 job?")
    page.get_by_label("Include 3 succeeded jobs").check()
    expect(page.locator("h1")).to_have_text("Requeue 4 jobs?")
    expect(page.locator("#dead-letter-count")).to_contain_text("1")
    Session.objects.all().delete()
    page.get_by_role("button", name="Requeue 4 jobs").click()
    sign_in(page)
    expect(page.locator("h1")).to_have_text("Requeue 1 job?")
    page.get_by_role("link", name="Go back").click()
    expect(page.locator("#selected-count")).to_have_text("4 ticked")
    press_for_selected(page, "Requeue")
    confirm(page, "Requeue 1 job")
    assert (ids_in("succeeded"), ids_in("scheduled")) == (done, {dead})
