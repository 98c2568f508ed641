"""What the page of a job says that it did."""

from jobs import monitor
from jobs.models import Job
from jobs.testing import drain
from tests.handlers import evidence
from tests.handlers.failures import fetch


def test_own_frames_come_first_and_the_rest_is_folded(admin):
    id = fetch.enqueue("/no/such/file")
    drain()
    for url in (f"/ops/jobs/{id}/", f"/ops/failures/{monitor.get_job(id).fingerprint}/"):
        page = admin.get(url)
        assert page.texts("details[open] .frames code") == ["return Path(path).read_text()"]
        assert "pathlib" in page.text("#traceback-1:not([open])")


def test_a_cause_has_its_own_frames(admin):
    def wrap(context):
        try:
            {}["inner"]
        except KeyError as error:
            raise ValueError("outer") from error

    evidence.STEPS[:] = [wrap]
    id = evidence.call.enqueue()
    drain()
    assert admin.get(f"/ops/jobs/{id}/").texts(".frames code, .frames p") == [
        'raise ValueError("outer") from error',
        "STEPS.pop(0)(context)",
        "Caused by KeyError",
        '{}["inner"]',
    ]


def test_each_attempt_has_its_log_and_older_ones_are_a_link_away(admin):
    id = evidence.talk.enqueue("<b>")
    Job.objects.update(budget=7)
    drain(include_later=True)
    page = admin.get(f"/ops/jobs/{id}/")
    assert "<b> begins attempt 7" in page.text("#log-7[open]")
    assert len(page.texts(".attempt-log")) == 5
    assert "begins attempt 2" in page.follow("a", "Show its log").text("#log-2[open]")
    assert "begins attempt 7" in page.follow("a", "Its history and other jobs").text("#evidence")


def test_progress_shows_on_the_page_and_in_the_row(viewer):
    evidence.STEPS[:] = [lambda context: context.progress(1200, 5000)]
    id = evidence.call.enqueue()
    drain()
    assert viewer.get(f"/ops/jobs/{id}/").text("#progress dd") == "1,200 of 5,000"
    assert viewer.get("/ops/jobs/").text(".row .progress") == "1,200 of 5,000"


def test_a_parent_and_its_children_lead_to_each_other(viewer):
    id = evidence.fan_out.enqueue(2)
    drain()
    Job.objects.filter(id=id + 1).update(state="cancelled")
    page = viewer.get(f"/ops/jobs/{id}/")
    assert page.texts("#children li") == ["succeeded 2", "cancelled 1"]
    assert page.follow("#children-cancelled a").ids == [id + 1]
    child = viewer.get(f"/ops/jobs/{id + 1}/")
    assert child.text("#parent") == f"Enqueued by e.fan-out #{id}"
    assert not child.soup.select("#children")
    Job.objects.filter(id=id).delete()
    assert viewer.get(child.url).text("#parent") == f"Enqueued by #{id} (deleted)"
