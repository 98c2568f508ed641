import signal
from collections import Counter
from datetime import UTC, datetime, timedelta
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.db import connection
from django.db.models import F
from django.utils import timezone

from backwave_dash.sample import jobs as sample_types
from backwave_dash.sample.seeding import seed_jobs
from backwave_dash.sample.workload import Workload
from jobs import JobPhase, JobQuery, JobState, JobTag, JobTags, monitor, operations
from jobs.models import Attempt, Job
from tests.sample.support import TABLES, reseed
from tests.support.rows import make_job
from tests.support.waiting import wait_for

pytestmark = pytest.mark.django_db(transaction=True)

NOON = datetime(2026, 3, 4, 12, tzinfo=UTC)
DEAD = JobQuery(state=JobState.DEAD_LETTERED)


def schema():
    with connection.cursor() as cursor:
        tables = connection.introspection.table_names(cursor)
        found = {t: connection.introspection.get_constraints(cursor, t) for t in tables}
    assert all(found[table] for table in TABLES)
    return found


def generated(jobs, seed, now):
    batches = list(Workload(jobs, seed, now).batches(1))
    return [row for b in batches for row in b.jobs], [row for b in batches for row in b.tags]


def work(processes):
    worker = processes.manage("backwave_worker", "--skip-checks", "--burst", "--concurrency", 32)
    assert worker.wait() == 0


def test_the_reference_workload_has_its_stated_shape():
    before, output, bar = schema(), StringIO(), StringIO()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.stderr", bar)
        call_command("seed", "--jobs", "10,000", "--seed", "3", stdout=output)

    def percent(facets):
        return {facet.value: facet.count / 100 for facet in facets}

    assert output.getvalue() == "Loaded 10,000 jobs.\n"
    assert "10000/10000" in bar.getvalue()
    assert schema() == before
    assert percent(monitor.get_field_facet("state")) == pytest.approx(
        {"succeeded": 95, "dead_lettered": 2, "scheduled": 2.5, "cancelled": 0.5}, abs=0.4
    )
    assert set(percent(monitor.get_field_facet("phase"))) == set(JobPhase) - {JobPhase.HELD}
    assert len(monitor.get_field_facet("wire_name")) == 20
    assert set(percent(monitor.get_field_facet("queue"))) == set(sample_types.QUEUES)
    labels = percent(monitor.get_tag_facet(""))
    assert labels.pop("processed") == percent(monitor.get_field_facet("state"))["succeeded"]
    assert labels.pop("priority") == pytest.approx(10, abs=1)
    assert (len(labels), sum(labels.values())) == (12, pytest.approx(200))
    for key, values, share in (("region", 5, 100), ("amount-band", 3, 40)):
        found = percent(monitor.get_tag_facet(key))
        assert (len(found), sum(found.values())) == (values, pytest.approx(share, abs=2))
    orders = monitor.get_tag_facet("order")
    assert (orders[0].count, len(orders)) == (1, pytest.approx(5000, abs=200))
    first, second = monitor.get_tag_facet("tenant", limit=2)
    assert (first.value, first.count / second.count) == ("42", pytest.approx(2, abs=0.3))


@pytest.mark.smoke
def test_each_job_has_a_history_that_could_have_happened():
    seed_jobs(2000)
    now, histories = timezone.now(), {}
    for attempt in Attempt.objects.order_by("job_id", "number"):
        histories.setdefault(attempt.job_id, []).append(attempt)

    jobs = list(monitor.iter_jobs())[::-1]

    assert [job.enqueued_at for job in jobs] == sorted(job.enqueued_at for job in jobs)
    assert timedelta(days=29) < now - jobs[0].enqueued_at < timedelta(days=31)
    assert not Job.objects.filter(finished_at__gt=now).exists()
    assert not Job.objects.filter(finished_at__lt=F("enqueued_at")).exists()
    for job in jobs:
        history = histories.get(job.id, [])
        assert [attempt.number for attempt in history] == list(range(1, job.attempts + 1))
        times = [t for a in history for t in (a.due_at, a.started_at, a.finished_at)]
        assert [job.enqueued_at, *times, now] == sorted([job.enqueued_at, *times, now])
        if history:
            assert job.error_type == history[-1].error_type
            assert job.finished_at == (None if job.retrying else history[-1].finished_at)


def test_sensitive_data_is_encrypted_and_agrees_with_the_tags():
    incident = seed_jobs(500)
    job = monitor.get_job(incident.job_ids[0])

    data = monitor.get_sensitive_data(job.id)

    assert not Job.objects.exclude(_payload__startswith="fernet:").exists()
    for key in ("tenant", "order"):
        assert JobTag.keyed(key, data.payload["kwargs"][key]) in job.tags
    assert len(data.errors) == job.attempts == job.max_attempts
    assert "in charge_card" in data.errors[0].traceback
    assert data.errors[0].traceback.endswith(f"{incident.error_type}: {data.errors[0].message}\n")


@pytest.mark.parametrize("seed", [1, 5, 6, 8])
def test_the_incident_is_exactly_one_recent_failure_group(seed):
    incident = seed_jobs(1000, seed)

    jobs = monitor.list_jobs(JobQuery(error_type=incident.error_type), limit=1000)

    assert sorted(job.id for job in jobs) == incident.job_ids
    assert len(jobs) == 30
    for job in jobs:
        assert (job.state, job.wire_name) == (JobState.DEAD_LETTERED, incident.wire_name)
        assert incident.tag in job.tags
        assert timezone.now() - job.finished_at < timedelta(hours=4)


@pytest.mark.database_independent
def test_a_seed_gives_the_same_jobs_whenever_it_is_loaded():
    def without_times(rows):
        jobs, tags = rows
        return [(*job[:3], *job[6:9], *job[11:14]) for job in jobs], tags

    first = without_times(generated(1000, 1, NOON))

    assert first == without_times(generated(1000, 1, NOON + timedelta(days=3, hours=14)))
    assert first != without_times(generated(1000, 2, NOON))


@pytest.mark.database_independent
def test_afternoons_are_busier_than_nights():
    per_hour = Counter(datetime.fromisoformat(job[3]).hour for job in generated(3000, 0, NOON)[0])

    assert per_hour[14] > 3 * per_hour[2] > 0


@pytest.mark.parametrize("jobs", [1, 9, 10])
def test_the_smallest_workloads_are_exact_and_ids_are_never_reused(jobs):
    pruned = make_job()

    reseed(jobs, 0)

    ids = [job.id for job in monitor.list_jobs()]
    assert len(ids) == jobs
    assert pruned < min(ids) <= max(ids) < sample_types.tagged_report.enqueue(tenant="42")


def test_a_database_with_other_jobs_is_refused():
    make_job()

    with pytest.raises(CommandError, match="already holds jobs"):
        call_command("seed", "--jobs", "100")

    assert monitor.count_jobs() == 1


@pytest.mark.database_independent
@pytest.mark.parametrize("count", ["0", "-5", "1.5", "1,5", "many", "200000000"])
def test_a_bad_size_is_refused(count):
    with pytest.raises(CommandError, match="is not a whole number from 1 to 100,000,000"):
        call_command("seed", f"--jobs={count}")


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_seed_leaves_nothing_and_can_be_run_again(processes, number):
    before = schema()
    seeding = processes.manage("seed", "--jobs", 1_000_000)
    wait_for(lambda: "000/1000000" in seeding.output, "the first batch")

    seeding.send_signal(number)

    assert seeding.wait(30) != 0
    if number == signal.SIGINT:
        assert "Interrupted. Nothing was loaded." in seeding.output
        assert "Traceback" not in seeding.output
    assert monitor.count_jobs() == 0
    assert schema() == before
    seed_jobs(100)
    assert monitor.count_jobs() == 100


@pytest.mark.slow
def test_requeued_dead_letters_really_run_and_most_succeed(processes):
    seed_jobs(2000)
    before = {job.id: job.attempts for job in monitor.iter_jobs(DEAD)}
    tags = JobTags.EMPTY.with_tag("tenant", "42").with_label("priority")
    report = sample_types.tagged_report.using(tags=tags).enqueue(tenant="42")
    operations.requeue(DEAD, actor="test")

    work(processes)

    after = monitor.get_jobs(list(before))
    assert all(job.attempts > before[job.id] for job in after)
    assert sum(job.state == JobState.SUCCEEDED for job in after) > 0.6 * len(before)
    assert monitor.get_job(report).tags == tags.with_tag("amount-band", "high").union(
        JobTags.of_labels(["billing", "report", "processed"])
    )
