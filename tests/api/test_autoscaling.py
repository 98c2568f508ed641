"""The manual's KEDA query, evaluated by a real Prometheus that scrapes a real server."""

import json
import re
import shutil
from contextlib import suppress
from datetime import timedelta

import httpx
import pytest
from django.utils import timezone

from jobs import operations
from tests.handlers.worker import gated
from tests.support.processes import ROOT
from tests.support.rows import make_job
from tests.support.waiting import free_port, wait_for
from tests.worker.conftest import notes, start_worker  # noqa: F401

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("prometheus"), reason="Prometheus is not installed"),
]


def test_the_query_counts_what_can_start_and_what_runs(
    live_server,
    processes,
    configure,
    tmp_path,
    start_worker,  # noqa: F811
    notes,  # noqa: F811
):
    configure(METRICS_TOKEN="scrape")
    query = re.search(r"^ +query: (.+)$", (ROOT / "docs/metrics.md").read_text(), re.MULTILINE)[1]
    port = live_server.thread.port
    # Two replicas of the web server give the same figures.
    targets = [{"targets": [f"localhost:{port}"], "labels": {"replica": n}} for n in "ab"]
    job = {"job_name": "backwave", "metrics_path": "/ops/metrics", "static_configs": targets}
    job |= {"authorization": {"credentials": "scrape"}, "scrape_interval": "1s"}
    (config := tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    address = f"127.0.0.1:{free_port()}"
    options = [f"--config.file={config}", f"--web.listen-address={address}"]
    processes.start(["prometheus", *options, f"--storage.tsdb.path={tmp_path / 'data'}"])

    def value(query):
        with suppress(httpx.TransportError, ValueError, IndexError):
            reply = httpx.get(
                f"http://{address}/api/v1/query", params={"query": query}, trust_env=False
            )
            return float(reply.json()["data"]["result"][0]["value"][1])

    now = timezone.now()
    for _ in range(5):
        gated.enqueue("gate")
    for columns in (
        {"due_at": now + timedelta(hours=1)},
        {"waits_for": "limit", "queue": "other"},
        {"deadline": now},
        {"engine": "celery"},
        {"fair_key": "paused"},
    ):
        make_job(**columns)
    operations.pause_key("paused")
    wait_for(lambda: value(query) == 5, "the backlog")
    start_worker("--concurrency=2", "--queues=default")
    wait_for(lambda: value("max(backwave_busy_slots)") == 2 == value("max(backwave_slots)"))
    wait_for(lambda: (value("max(backwave_due_jobs)"), value(query)) == (3, 5), "the same demand")
    notes.open("gate")
    wait_for(lambda: value(query) == 0, "no demand")
