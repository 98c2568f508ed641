"""Two operators in Chromium, with a refresh between the selection and the submit, on any engine."""

from playwright.sync_api import expect

from jobs import monitor

JOBS = "/ops/jobs/"
CHANGED = "The job has changed since it was chosen."


def box(page, id):
    return page.get_by_label(f"Tick job {id}", exact=True)


def select(page, ids):
    for id in ids:
        box(page, id).check()


def press_for_selected(page, name):
    page.locator("#selected-actions").get_by_role("button", name=name, exact=True).click()


def confirm(page, title):
    page.get_by_role("button", name=title, exact=True).click()
    expect(page.get_by_role("link", name="See the result")).to_be_visible()
    page.wait_for_load_state()


def act(page, ids, name):
    select(page, ids)
    press_for_selected(page, name)
    confirm(page, f"{name} {len(ids)} jobs")


def wait_to_see(page, ids, state):
    for id in ids:
        expect(page.locator(f"#job-{id} > .state")).to_have_text(state)


def open_both(open_page):
    """Only Ann's page needs to refresh."""
    bob = open_page(JOBS, user="bob")
    bob.locator("#live").click()
    return open_page(JOBS), bob


def requeue_what_a_rival_has_run(open_page, ids):
    """``ids`` are four dead letters that succeed when they run again."""
    *shared, own = ids
    ann, bob = open_both(open_page)
    job_page = open_page(f"{JOBS}{shared[0]}/")
    select(ann, ids)
    act(bob, shared, "Requeue")
    wait_to_see(ann, shared, "succeeded")
    expect(ann.locator("#selected-count")).to_have_text("4 ticked, 3 changed since")
    expect(job_page.locator(".heading > .state")).to_have_text("succeeded")
    expect(job_page.get_by_text("This job has changed.")).to_be_visible()
    done = monitor.get_jobs(shared)

    job_page.get_by_role("button", name="Requeue").click()
    expect(job_page.locator(".notices")).to_contain_text(f"was left as it is. {CHANGED}")
    job_page.close()
    press_for_selected(ann, "Requeue")
    expect(ann.locator("#bulk")).to_contain_text(f"Left out 3 ticked jobs: {CHANGED}")
    confirm(ann, "Requeue 1 job")
    ann.get_by_role("link", name="See the result").click()
    ann.get_by_role("link", name="succeeded 1").click()
    expect(ann.locator(".row .name")).to_contain_text([f"#{own}"])
    assert monitor.get_jobs(shared) == done
    entries = monitor.list_audit(action="requeue")
    assert [(entry.actor, entry.moved) for entry in entries] == [("ann", 1), ("bob", 3)]


def requeue_what_a_rival_has_cancelled(open_page, ids):
    """``ids`` are two dead letters, and no worker takes them."""
    ann, bob = open_both(open_page)
    select(ann, ids)
    act(bob, ids, "Cancel")
    wait_to_see(ann, ids, "cancelled")
    press_for_selected(ann, "Requeue")
    expect(ann.locator("#bulk")).to_contain_text(f"Left out 2 ticked jobs: {CHANGED}")

    # Ann now selects them as cancelled. Bob's round trip restores their state and attempt number.
    ann.get_by_role("link", name="Go back").click()
    ann.get_by_role("button", name="Clear ticks").click()
    select(ann, ids)
    select(bob, ids)
    press_for_selected(bob, "Requeue")
    bob.get_by_label("Include 2 cancelled jobs").check()
    confirm(bob, "Requeue 2 jobs")
    act(bob, ids, "Cancel")
    expect(ann.locator("#selected-count")).to_have_text("2 ticked, 2 changed since")
    wait_to_see(ann, ids, "cancelled")
    press_for_selected(ann, "Requeue")
    expect(ann.locator("h1")).to_have_text("There is no job that this would move")
    assert {job.state for job in monitor.get_jobs(ids)} == {"cancelled"}
    assert {entry.actor for entry in monitor.list_audit() if entry.moved} == {"bob"}
