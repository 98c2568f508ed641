from datetime import timedelta

import pytest
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from jobs import operations
from tests.support.rows import make_job, make_worker

URL = "/ops/metrics"


@pytest.fixture
def scrape(db, client, configure):
    """``scrape(name)`` maps the label values of that gauge's series, by label name, to values."""
    configure(METRICS_TOKEN="scrape")

    def read(name):
        text = client.get(URL, headers={"Authorization": "Bearer scrape"}).text
        [family] = [f for f in text_string_to_metric_families(text) if f.name == name]
        return {tuple(s.labels[k] for k in sorted(s.labels)): s.value for s in family.samples}

    return read


@pytest.mark.smoke
def test_jobs_by_state_and_queue_with_zeros(scrape):
    for state, queue in [("dead_lettered", "mail"), ("dead_lettered", "mail"), ("running", "pdf")]:
        make_job(state, queue=queue)
    series = scrape("backwave_jobs")
    assert len(series) == 10
    assert {labels: n for labels, n in series.items() if n} == {
        ("mail", "dead_lettered"): 2,
        ("pdf", "running"): 1,
    }


def test_the_oldest_wait_counts_only_due_jobs(scrape):
    now = timezone.now()
    make_job(queue="mail", due_at=now - timedelta(hours=1))
    make_job(queue="mail")
    make_job(queue="pdf", due_at=now + timedelta(hours=1))
    operations.pause_queue("pdf")
    waits = scrape("backwave_oldest_wait_seconds")
    assert waits == {("mail",): pytest.approx(3700, abs=100), ("pdf",): 0}
    assert scrape("backwave_queue_paused") == {("mail",): 0, ("pdf",): 1}


def test_live_workers_leave_out_the_expired_and_those_that_run_no_jobs(scrape):
    for name, concurrency, hours in [("live", 4, 1), ("gone", 4, -1), ("maintenance", 0, 1)]:
        make_worker(name, concurrency=concurrency, expires_in=timedelta(hours=hours))
    assert scrape("backwave_live_workers") == {(): 1}


def test_dead_letters_by_the_named_keys_only_and_tag_text_stays_text(scrape, configure):
    key, value = 'a-b "c"', 'x"} 1\n\\請求'
    make_job("dead_lettered", tags={key: value, "order": "1"})
    make_job("succeeded", tags={key: value})
    assert scrape("backwave_dead_letters") == {}
    configure(METRICS_TAG_KEYS=[key])
    assert scrape("backwave_dead_letters") == {(key, value): 1}


def test_the_cap_keeps_the_most_common_values_and_says_which_key_it_cut(scrape, configure):
    configure(METRICS_TAG_KEYS=["tenant", "region"], METRICS_MAX_SERIES=4)
    for tenant in "1234455":
        make_job("dead_lettered", tags={"tenant": tenant, "region": "eu"})
    assert scrape("backwave_dead_letters") == {
        ("region", "eu"): 7,
        ("tenant", "4"): 2,
        ("tenant", "5"): 2,
        ("tenant", "1"): 1,
    }
    assert scrape("backwave_dead_letters_cut") == {("region",): 0, ("tenant",): 1}


@pytest.mark.parametrize(
    ("token", "header"),
    [("scrape", ""), ("scrape", "Bearer é"), ("scrape", "Basic scrape"), (None, "Bearer ")],
)
def test_a_wrong_token_is_a_401(client, configure, token, header):
    configure(METRICS_TOKEN=token)
    assert client.get(URL, headers={"Authorization": header}).status_code == 401


@pytest.mark.parametrize(("permissions", "status"), [((), 403), (("view_job",), 200)])
def test_a_signed_in_user_needs_the_permission(client, make_user, permissions, status):
    client.force_login(make_user("ann", *permissions))
    assert client.get(URL).status_code == status


def test_recent_percentiles_per_queue_and_type_within_the_cap(scrape, configure):
    for ms in (100, 2500):
        make_job("succeeded", queue="mail", run_ms=ms, wait_ms=10)
    make_job("succeeded", queue="pdf", run_ms=1)
    make_job("succeeded", run_ms=9000, finished_at=timezone.now() - timedelta(minutes=6))
    configure(METRICS_MAX_SERIES=1)
    assert scrape("backwave_queue_run_seconds") == {
        (quantile, "mail"): 0.1 if quantile == "0.5" else 2.5
        for quantile in ("0.5", "0.95", "0.99", "1")
    }
    assert scrape("backwave_type_wait_seconds")["0.95", "report"] == 0.01
    assert scrape("backwave_timings_cut") == {("queue",): 1, ("wire_name",): 0}
