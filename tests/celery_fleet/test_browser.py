"""Two operators act on Celery's jobs in Chromium."""

import pytest

from jobs import monitor
from tests.browser import operators
from tests.browser.conftest import launch_chromium, open_page  # noqa: F401
from tests.celery_fleet import tasks
from tests.celery_fleet.fleet import job_of

pytestmark = [pytest.mark.slow, pytest.mark.postgres]

# Playwright's event loop must not outlive this module.
chromium = pytest.fixture(launch_chromium, scope="module", name="chromium")


def dead_letters(count):
    results = [tasks.fragile.delay(number) for number in range(count)]
    return [job_of(result, "dead_lettered").id for result in results]


def test_tasks_that_a_rival_has_run_do_not_run_again(fleet, open_page):  # noqa: F811
    ids = dead_letters(4)
    tasks.board().set("mended", 1)
    operators.requeue_what_a_rival_has_run(open_page, ids)
    assert [len(monitor.list_external_ids(id)) for id in ids] == [2] * 4


@pytest.mark.release
def test_a_rivals_cancel_is_not_undone(fleet, open_page):  # noqa: F811
    ids = dead_letters(2)
    # The rival's requeue must not start, so that the attempt numbers stay as they are.
    control = tasks.app.control
    assert len(control.cancel_consumer("celery", reply=True, limit=len(fleet), timeout=60)) == 2
    try:
        operators.requeue_what_a_rival_has_cancelled(open_page, ids)
    finally:
        tasks.board().delete("celery")
        control.add_consumer("celery", reply=True, limit=len(fleet), timeout=60)
    assert [job.attempts for job in monitor.get_jobs(ids)] == [2, 2]
