"""``JobScope``, ``monitor.scoped`` and the setting."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from random import Random
from uuid import UUID

import pytest
from asgiref.sync import async_to_sync
from django.core.exceptions import PermissionDenied
from django.db import connection

from jobs import Batch, JobQuery, JobScope, monitor, operations
from jobs.db import sql
from jobs.index.maintenance import catch_up
from jobs.models import Worker
from tests.dashboard.pages import ADMIN
from tests.handlers.worker import echo
from tests.support.rows import make_job, make_schedule

pytestmark = pytest.mark.django_db

ONE = JobScope("tenant", [1])


def job_of(tenant, state="dead_lettered", **tags):
    return make_job(state, tags={"tenant": str(tenant), **tags})


def test_values_are_given_as_people_have_them_and_bad_ones_are_refused():
    assert JobScope("k", (v for v in [1, "1", UUID(int=0)])).values == {"1", str(UUID(int=0))}
    for values, error in [
        ("42", "list of values"),
        ([(1,)], "UUIDs, not tuple"),
        (range(10_001), "10,000"),
    ]:
        with pytest.raises((TypeError, ValueError), match=error):
            JobScope("tenant", values)


@pytest.mark.smoke
def test_reads_and_operations_see_only_the_scope_and_an_inner_one_only_narrows():
    ours, theirs = job_of(1), job_of(2)
    with monitor.scoped(JobScope("tenant", [])):
        assert monitor.count_jobs() == 0
    with monitor.scoped(JobScope("tenant", range(3, 10_003))):
        assert monitor.list_jobs() == []
    with (
        monitor.scoped(ONE),
        monitor.scoped(JobScope.ALL),
        monitor.scoped(JobScope("tenant", [1, 2])),
    ):
        later = monitor.iter_jobs()
        assert async_to_sync(monitor.acount_jobs)() == 1
        assert (monitor.get_job(theirs), monitor.get_sensitive_data(theirs)) == (None, None)
        assert monitor.list_attempts(theirs) == []
        assert operations.requeue([theirs]).problems == {"The job does not exist.": 1}
        assert operations.requeue([ours, theirs], actor="ann").moved == 1
        search = operations.search("broke")
        assert (search.scanned, search.matches) == (1, 1)
    assert [job.id for job in later] == [ours]
    with monitor.scoped(JobScope("tenant", [1, 2])):
        assert monitor.count_jobs(JobQuery(search_id=search.id)) == 0
    assert monitor.get_job(theirs).state == "dead_lettered"


def test_what_cannot_be_limited_refuses_and_so_does_a_new_read():
    id = job_of(1)
    fingerprint, batch = monitor.get_job(id).fingerprint, Batch("b", [echo.prepare()]).enqueue()
    make_schedule("nightly")
    refused = [
        *(monitor.list_queues, monitor.list_workers, monitor.list_schedules, monitor.list_pauses),
        *(monitor.list_alerts, monitor.list_views, monitor.list_audit, monitor.has_live_worker),
        lambda: monitor.count_jobs(JobQuery(failure_status="muted")),
        lambda: monitor.count_jobs(JobQuery(unmuted="attempts")),
        lambda: operations.pause_queue("default"),
        lambda: operations.resume_key("a"),
        lambda: operations.run_schedule("nightly"),
        lambda: operations.save_view("mine"),
        lambda: operations.save_alert("mine", measure="dead_letters"),
        lambda: operations.resolve_failure(fingerprint),
        lambda: operations.requeue_edited(id, args=[], kwargs={}),
        lambda: operations.cancel_batch(batch),
        lambda: operations.continue_batch(batch),
        lambda: sql.fetch("SELECT count(*) FROM backwave_job"),
        lambda: Worker.objects.count(),
    ]
    for read in refused:
        with monitor.scoped(ONE), pytest.raises(PermissionDenied):
            read()


def test_a_batch_shows_only_its_members_in_the_scope_and_enqueueing_is_not_limited():
    with monitor.scoped(ONE):
        jobs = [echo.using(tags={"tenant": tenant}).prepare() for tenant in "122"]
        id, other = (
            Batch("run", jobs, on_success=echo.prepare()).enqueue(),
            Batch("b", []).enqueue(),
        )
        echo.using(unique="k").enqueue()
        [batch] = monitor.list_batches()
        assert (batch.id, batch.state, batch.callbacks) == (id, None, [])
        assert (batch.counts, monitor.get_batch(other)) == ({"scheduled": 1}, None)


@pytest.mark.parametrize("name", ["raises", "nothing"])
def test_a_function_that_gives_no_scope_admits_nobody(sign_in, name, caplog):
    reader = sign_in(name, *ADMIN)
    for url in ("/ops/jobs/", "/ops/api/jobs/", "/ops/metrics"):
        assert reader.get(url).status == 403
    assert 'BACKWAVE["SCOPE"] failed' in caplog.text


def test_pages_say_whose_jobs_they_show_and_only_the_token_gets_the_metrics(sign_in, configure):
    configure(METRICS_TOKEN="scrape")
    ours, theirs, reader = job_of(1), job_of(2), sign_in("of-1", *ADMIN)
    assert (
        reader.get(f"/ops/jobs/{ours}/").text("#scope") == "You see only the jobs with tenant 1 ."
    )
    assert [reader.get(url).status for url in (f"/ops/jobs/{theirs}/", "/ops/metrics")] == [
        404,
        403,
    ]
    assert reader.get("/ops/metrics", {"Authorization": "Bearer scrape"}).status == 200
    assert not sign_in("root", "view_job").get("/ops/").texts("#scope")


@pytest.mark.parametrize("index", ["on", "off", "stale"])
@pytest.mark.django_db(transaction=True)
@pytest.mark.smoke
def test_two_users_on_one_process_each_get_the_counts_of_plain_sql(sign_in, configure, index):
    configure(FACET_INDEX=index != "off")
    random = Random(0)
    for number in range(60):
        job_of(
            random.randrange(4),
            random.choice(["succeeded", "scheduled"]),
            region=random.choice("abc"),
        )
        if number == {"on": 59, "stale": 30}.get(index):
            catch_up()
    readers = {tenants: sign_in("-".join(["of", *tenants]), "view_job") for tenants in ("01", "2")}

    def counts(tenants):
        with closing(connection):
            reply = readers[tenants].client.get("/ops/api/facets/?key=region").json()
            return {each["value"]: each["count"] for each in reply["results"]}

    pairs = sql.fetch("""SELECT t.value, r.value FROM backwave_tag t JOIN backwave_tag r
        ON t.job_id = r.job_id AND t.key = 'tenant' AND r.key = 'region'""")
    expected = [Counter(region for tenant, region in pairs if tenant in each) for each in readers]
    with ThreadPoolExecutor(2) as pool:
        for _ in range(10):
            assert list(pool.map(counts, readers)) == expected


def test_pages_never_call_what_is_outside_the_scope_gone_or_complete(sign_in):
    members = [echo.using(tags={"tenant": tenant}).prepare() for tenant in "12"]
    shared, other = Batch("shared", members).enqueue(), Batch("other", members[1:]).enqueue()
    reader = sign_in("of-1", "view_job")
    for path in (f"jobs/{job_of(2)}/", "jobs/99999/", f"batches/{other}/"):
        assert "does not exist, or is not yours to see" in reader.get(f"/ops/{path}").text("main")
    assert "Only your jobs" in reader.get(f"/ops/batches/{shared}/").text("#in-scope")
    assert "Only your jobs" in reader.get("/ops/jobs/?tag.tenant=2").text(".empty")
