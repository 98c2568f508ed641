"""The pages of batches."""

from jobs import Batch, monitor
from jobs.dashboard.views import batches, job_detail
from jobs.testing import drain
from tests.handlers.batches import make_batch, step


def stuck_run(name="billing", **options):
    inner = {"name": "inner", "jobs": [{"name": "x"}]}
    jobs = [{"name": "a", "batch": inner}, *[{"name": "b", "dies": 1}] * 2]
    id = make_batch(name, jobs, on_success={"name": "sum"}, **options).enqueue()
    drain()
    return id


def test_failed_ones_come_first_on_every_page_and_the_filter_narrows_them(viewer, monkeypatch):
    monkeypatch.setattr(batches, "PAGE_SIZE", 2)
    for name in "abc":
        stuck_run(name, tags={"tenant": name})
        Batch(name.upper(), [step.prepare("x")]).enqueue()
    page, names = viewer.get("/ops/batches/"), []
    while names.extend(page.texts("#batches tbody th")) or page.texts("[rel=next]"):
        page = page.follow("[rel=next]")
    assert names == [*"cbaCBA"]
    assert viewer.get("/ops/batches/?tag.tenant=b").texts("#batches tbody th") == ["b"]
    assert viewer.get("/ops/?tag.tenant=b").texts("#failed-batches tbody th") == ["b"]
    assert viewer.get("/ops/batches/?before=x").status == 400
    assert viewer.get("/ops/batches/999999/").status == 404


def test_a_batchs_page_says_what_its_callback_waits_for(viewer):
    stuck_run()
    page = viewer.get("/ops/").follow("#failed-batches tbody th a")
    assert page.text("#stages tr") == "b.step 2 succeeded 2 dead-lettered"
    assert "waits for these to succeed: 2 dead-lettered" in page.text("#on_success")
    assert page.texts("#failures td") == ["2 dead letters"]
    assert not page.texts("#batch-actions")
    inner = page.follow("#inner tbody th a")
    job = inner.follow("#stages th a").follow(".row a[href^='/ops/jobs/']")
    assert job.text("#batch dd") == "inner"


def test_an_operator_continues_or_cancels_the_whole(operator, viewer):
    first, second = stuck_run(), stuck_run()
    assert viewer.client.post(f"/ops/batches/{first}/continue/").status_code == 403
    page = operator.get(f"/ops/batches/{first}/").press("Enqueue on_success now", reason="Enough")
    assert "scheduled" in page.text("#on_success")
    page = operator.get(f"/ops/batches/{second}/").press("Cancel the whole batch")
    assert "withheld" in page.text("#on_success")
    assert [entry.reason for entry in monitor.list_audit()] == ["", "Enough"]


def test_a_chains_first_job_shows_its_dead_third_step(viewer, monkeypatch):
    first = step.enqueue("a", then=[{"name": "b", "then": [{"name": "c", "dies": 1}]}])
    drain()
    page = viewer.get(f"/ops/jobs/{first}/")
    assert page.texts("#children li") == ["succeeded 1", "dead-lettered 1"]
    assert len(page.follow("#children-dead_lettered a").texts(".row")) == 1
    monkeypatch.setattr(job_detail, "COUNTED_DESCENDANTS", 1)
    assert "more than 1 job" in viewer.get(f"/ops/jobs/{first}/").text("#children header")
